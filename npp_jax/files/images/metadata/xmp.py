"""The XMP allow-list."""

from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from npp_jax.files.images.metadata.fields import GAIN_MAP, PREVIEWS, is_plain_text
from npp_jax.files.images.metadata.xmp_schemas import NAMESPACES, PROPERTIES

_RDF = f"{{{NAMESPACES['rdf']}}}"
# Maps ElementTree's "{namespace}name" to "prefix:name", for the allowed elements and attributes.
_ALLOWED_NAMES = {
    f"{{{NAMESPACES[prefix]}}}{name}": f"{prefix}:{name}"
    for prefix, names in PROPERTIES.items()
    for name in names.split()
}
# Maps a substring of a dropped name to its label. None means that the omission is no loss.
_DROPPED_LABELS = {
    "}Thumbnails": PREVIEWS,
    "/photos/1.0/image/": PREVIEWS,
    "/photos/1.0/depthmap/": "depth map",
    "/hdr-gain-map/": GAIN_MAP,
    "/HDRGainMap/": GAIN_MAP,
    "/camera-raw-settings/": "Camera Raw settings",
    "/photos/1.0/container/": None,
    "}about": None,
    "}Orientation": None,
}
_OTHER_LABEL = "non-descriptive XMP fields"
_MAX_DEPTH = 12
_PACKET_TEMPLATE = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">{}</x:xmpmeta><?xpacket end="w"?>'
)


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        raise ValueError(f"XMP does not permit the document type declaration {name!r}")


def filter_xmp(packets: Iterable[bytes], dropped: set[str]) -> bytes:
    """Return one XMP packet with the allowed properties of `packets`, or b"" if there are none."""
    merged = Element("rdf:Description", {"rdf:about": ""})
    names: set[str] = set()  # A duplicate property would make the packet invalid.
    for packet in packets:
        for description in _parse_descriptions(packet, dropped):
            filtered = _filter_element(description, dropped)
            for name, value in filtered.items():
                if name not in names and not name.startswith(("rdf:", "xml:")):
                    names.add(name)
                    merged.set(name, value)
            for child in filtered:
                if child.tag not in names and not child.tag.startswith(("rdf:", "xml:")):
                    names.add(child.tag)
                    merged.append(child)
    if not names:
        return b""
    prefixes = {name.split(":")[0] for node in merged.iter() for name in (node.tag, *node.attrib)}
    declarations = {f"xmlns:{prefix}": NAMESPACES[prefix] for prefix in sorted(prefixes - {"xml"})}
    root = Element("rdf:RDF", declarations)
    root.append(merged)
    # A parser would convert a literal carriage return to a line feed.
    document = ElementTree.tostring(root, "unicode").replace("\r", "&#13;")
    return _PACKET_TEMPLATE.format(document).encode()


def _parse_descriptions(packet: bytes, dropped: set[str]) -> list[Element]:
    """Return the top-level rdf:Description elements of `packet`."""
    document = packet[packet.find(b"<") : packet.rfind(b">") + 1]  # Writers add NULs and padding.
    try:
        root = ElementTree.fromstring(document, ElementTree.XMLParser(target=_TreeBuilder()))
        return next(root.iter(f"{_RDF}RDF")).findall(f"{_RDF}Description")
    except (ElementTree.ParseError, LookupError, StopIteration, ValueError):
        dropped.add("malformed XMP")
        return []


def _filter_element(element: Element, dropped: set[str], depth: int = 0) -> Element:
    """Return a copy of `element` with its allowed attributes and descendants, named by prefix."""
    result = Element(_ALLOWED_NAMES[element.tag])
    for name, value in element.items():
        if _check_field(name, value, dropped):
            result.set(_ALLOWED_NAMES[name], value)
    for child in element:
        if depth == _MAX_DEPTH:
            dropped.add(_OTHER_LABEL)
        elif _check_field(child.tag, child.text or "", dropped):
            result.append(_filter_element(child, dropped, depth + 1))
    if len(element) == 0:
        result.text = element.text
    return result


def _check_field(name: str, value: str, dropped: set[str]) -> bool:
    """Return whether the field is allowed. If not, add its label to `dropped`."""
    if name in _ALLOWED_NAMES and is_plain_text(value):
        return True
    labels = (label for substring, label in _DROPPED_LABELS.items() if substring in name)
    if label := next(labels, _OTHER_LABEL):
        dropped.add(label)
    return False
