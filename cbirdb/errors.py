"""The errors that cbirdb raises on purpose. Each message names the thing, the cause and the way out."""


class CbirError(Exception):
    """Something that the user can put right."""


class ImageError(CbirError):
    """A file or picture that cannot be described. Ingest records it and goes on."""
