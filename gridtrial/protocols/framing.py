"""What the codecs share."""


class FrameError(ValueError):
    """Bytes that are not a valid frame. Receivers count these and go on."""
