"""writegate's content key, wg1, as spec/key.md defines it."""

from ._key import Options, content_key
from ._read import BodyError

__all__ = ["BodyError", "Options", "content_key"]
