from .procedures import classify_crop as classify_crop
from .procedures import restore_crop as restore_crop
from .procedures import segment_crop as segment_crop
from .scraping import fit_synthesizer as fit_synthesizer
from .scraping import group_textures as group_textures
