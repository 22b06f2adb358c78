"""Models' files that their makers publish at an address, known by their hash."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from lance_mmkg.errors import ModelError
from lance_mmkg.models.loading import converted

_TIMEOUT_SECONDS = 60


class Published(NamedTuple):
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def path(self) -> Path:
        """The file in MMKG_MODEL_FOLDER, or else the one that is downloaded on first use."""
        folder = os.environ.get("MMKG_MODEL_FOLDER")
        if folder and (given := Path(folder).expanduser() / self.name).is_file():
            return self._checked(given, str(given))
        return converted(self.name, self.sha256[:8], self._download) / self.name

    def _download(self, folder: Path) -> None:
        import httpx2

        try:
            with (
                httpx2.stream(
                    "GET", self.url, follow_redirects=True, timeout=_TIMEOUT_SECONDS
                ) as response,
                (folder / self.name).open("wb") as file,
            ):
                file.writelines(response.raise_for_status().iter_bytes())
        except httpx2.HTTPError as error:
            cause = str(error).partition(" for url")[0]
            raise ModelError(
                f"cannot download {self.url} ({cause}); "
                "put that file in a folder, and set MMKG_MODEL_FOLDER to the folder"
            ) from error
        self._checked(folder / self.name, self.url)

    def _checked(self, path: Path, source: str) -> Path:
        with path.open("rb") as file:
            if (found := hashlib.file_digest(file, "sha256").hexdigest()) != self.sha256:
                raise ModelError(f"{source} has the SHA-256 {found}; expected {self.sha256}")
        return path
