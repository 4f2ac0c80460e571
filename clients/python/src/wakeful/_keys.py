"""Effect keys that come out the same on a replay."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager


class Keys:
    """The keys of one attempt at a wake.

    A default key is a hash of the request, and a count of the equal requests before it. A count of
    all requests would not do, because concurrent ones come in another order on a replay.
    """

    def __init__(self) -> None:
        self._taken: set[str] = set()

    @contextmanager
    def take(self, route: str, body: bytes, given: str | None) -> Iterator[str]:
        """Hold a key for one request. The caller's own is only checked."""
        if given is not None:
            yield _checked(given)
            return

        digest = hashlib.sha256(route.encode() + b" " + body).hexdigest()[:32]
        count = 1
        while f"{digest}-{count}" in self._taken:
            count += 1
        key = f"{digest}-{count}"
        self._taken.add(key)
        try:
            yield key
        except BaseException:
            # The caller saw no answer, after a timeout for instance. Its retry must join the same effect.
            self._taken.remove(key)
            raise


def _checked(key: str) -> str:
    if not re.fullmatch(r"[ -~]{1,200}", key) or key != key.strip():
        raise ValueError(f"the key {key[:50]!r} must be 1 to 200 printable ASCII characters, with no outer spaces")
    return key
