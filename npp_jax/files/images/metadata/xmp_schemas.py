"""The XMP properties and structure fields that are copied to the output, by namespace prefix."""

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "xmpDM": "http://ns.adobe.com/xmp/1.0/DynamicMedia/",
    "cc": "http://creativecommons.org/ns#",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "darktable": "http://darktable.sf.net/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "drone-dji": "http://www.dji.com/drone-dji/1.0/",
}

PROPERTIES = {
    "rdf": "Description Alt Bag Seq li value parseType resource",
    "xml": "lang",
    "dc": """contributor coverage creator date description identifier language publisher relation
        rights source subject title type""",
    "xmp": "CreateDate CreatorTool Identifier Label MetadataDate ModifyDate Nickname Rating",
    "xmpMM": "DocumentID OriginalDocumentID PreservedFileName",
    "xmpRights": "Certificate Marked Owner UsageTerms WebStatement",
    "xmpDM": "good pick",
    "cc": "attributionName attributionURL license morePermissions useGuidelines",
    "photoshop": """AuthorsPosition CaptionWriter Category City Country Credit DateCreated Headline
        Instructions LabelColor Source State SupplementalCategories TransmissionReference
        Urgency""",
    "lr": "hierarchicalSubject weightedFlatSubject",
    "digiKam": "ColorLabel PickLabel TagsList",
    "darktable": "colorlabels",
    "MicrosoftPhoto": """CameraSerialNumber DateAcquired LastKeywordIPTC LastKeywordXMP
        LensManufacturer LensModel Rating""",
    "tiff": "Artist Copyright DateTime ImageDescription Make Model Software",
    "exif": """ApertureValue BrightnessValue Contrast CustomRendered DateTimeDigitized
        DateTimeOriginal DigitalZoomRatio ExifVersion ExposureBiasValue ExposureIndex ExposureMode
        ExposureProgram ExposureTime FileSource FNumber FocalLength FocalLengthIn35mmFilm
        FocalPlaneResolutionUnit FocalPlaneXResolution FocalPlaneYResolution GainControl
        ImageUniqueID ISOSpeedRatings LightSource MaxApertureValue MeteringMode Saturation
        SceneCaptureType SceneType SensingMethod Sharpness ShutterSpeedValue SubjectDistance
        SubjectDistanceRange UserComment WhiteBalance
        Flash FlashEnergy Fired Function Mode RedEyeMode Return
        GPSAltitude GPSAltitudeRef GPSAreaInformation GPSDestBearing GPSDestBearingRef
        GPSDestDistance GPSDestDistanceRef GPSDestLatitude GPSDestLongitude GPSDifferential GPSDOP
        GPSHPositioningError GPSImgDirection GPSImgDirectionRef GPSLatitude GPSLongitude
        GPSMapDatum GPSMeasureMode GPSProcessingMethod GPSSatellites GPSSpeed GPSSpeedRef GPSStatus
        GPSTimeStamp GPSTrack GPSTrackRef GPSVersionID""",
    "exifEX": """BodySerialNumber CameraOwnerName ISOSpeed LensMake LensModel LensSerialNumber
        LensSpecification PhotographicSensitivity RecommendedExposureIndex SensitivityType
        StandardOutputSensitivity""",
    "aux": """ApproximateFocusDistance Firmware FlashCompensation ImageNumber Lens LensID LensInfo
        LensSerialNumber OwnerName SerialNumber""",
    "Iptc4xmpCore": """AltTextAccessibility CountryCode ExtDescrAccessibility IntellectualGenre
        Location Scene SubjectCode CreatorContactInfo CiAdrCity CiAdrCtry CiAdrExtadr CiAdrPcode
        CiAdrRegion CiEmailWork CiTelWork CiUrlWork""",
    "Iptc4xmpExt": """AddlModelInfo DigImageGUID DigitalSourceType Event EventId ModelAge
        OrganisationInImageCode OrganisationInImageName PersonInImage
        PersonInImageWDetails PersonDescription PersonId PersonName
        LocationCreated LocationShown City CountryCode CountryName LocationId LocationName
        ProvinceState Sublocation WorldRegion RegistryId RegItemId RegOrgId
        ArtworkOrObject AOCopyrightNotice AOCreator AODateCreated AOSource AOSourceInvNo AOTitle
        AboutCvTerm Genre CvId CvTermId CvTermName ProductInImage ProductDescription ProductGTIN
        ProductName""",
    "plus": """CopyrightOwner CopyrightOwnerID CopyrightOwnerName CopyrightStatus DataMining
        ImageCreator ImageCreatorID ImageCreatorName ImageSupplier ImageSupplierID
        ImageSupplierImageID ImageSupplierName LicenseID Licensee LicenseeID LicenseeName Licensor
        LicensorCity LicensorCountry LicensorEmail LicensorID LicensorName LicensorPostalCode
        LicensorRegion LicensorStreetAddress LicensorTelephone1 LicensorURL MinorModelAgeDisclosure
        ModelReleaseID ModelReleaseStatus OtherConstraints PropertyReleaseID PropertyReleaseStatus
        Version""",
    "GPano": """CaptureSoftware CroppedAreaImageHeightPixels CroppedAreaImageWidthPixels
        CroppedAreaLeftPixels CroppedAreaTopPixels ExposureLockUsed FirstPhotoDate
        FullPanoHeightPixels FullPanoWidthPixels InitialCameraDolly InitialHorizontalFOVDegrees
        InitialVerticalFOVDegrees InitialViewHeadingDegrees InitialViewPitchDegrees
        InitialViewRollDegrees LargestValidInteriorRectHeight LargestValidInteriorRectLeft
        LargestValidInteriorRectTop LargestValidInteriorRectWidth LastPhotoDate PoseHeadingDegrees
        PosePitchDegrees PoseRollDegrees ProjectionType SourcePhotosCount StitchingSoftware
        UsePanoramaViewer""",
    "drone-dji": """AbsoluteAltitude FlightPitchDegree FlightRollDegree FlightYawDegree
        GimbalPitchDegree GimbalRollDegree GimbalYawDegree GpsLatitude GpsLongitude
        RelativeAltitude""",
}
