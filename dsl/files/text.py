"""A file's bytes and its text."""

from pathlib import Path

from plainopt.grammar.errors import ModelError, nearest

ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
ANY_NOISE = 100.0
NAME_THE_ENCODING = 'Save it as UTF-8, or name its encoding, as in `encoding="gbk"`.'


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise ModelError(f"`{path}` is a folder.", "Name a file in it.")
        if path.is_char_device() or path.is_block_device():
            raise ModelError(f"`{path}` is a device, which may never end.", "Name a file.")
        return path.read_bytes()
    except FileNotFoundError:
        near = nearest(path.name, (other.name for other in path.parent.glob("*")))
        mend = f"Did you mean `{near}`?" if near else f"Check the name and the folder, `{path.parent.absolute()}`."
        raise ModelError(f"There is no file `{path}`.", mend) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ModelError(f"`{path}` cannot be read: {reason}.", "Check its path and its permissions.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    return decoded(read_bytes(path), path.name, encoding)


def decoded(data: bytes, name: str, encoding: str | None = None) -> str:
    """With "\\n" for every line end."""
    if encoding is None:
        from charset_normalizer import from_bytes

        # Mathematics looks like noise to the library, whose `best` alone garbles many models. So valid UTF-8 wins,
        # which hardly ever arises by chance. An `encoding="…"` in a model is about its data, and is not looked for.
        matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=ANY_NOISE, preemptive_behaviour=False)
        match = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
        if match is None:
            raise ModelError(f"{name} is not text in a known encoding.", NAME_THE_ENCODING)
        text = str(match)
    else:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise ModelError(f"`{encoding}` is no known encoding.", 'Try "utf-8", "gbk" or "cp1252".') from None
        except ValueError:
            raise ModelError(f"{name} is not {encoding} text.", NAME_THE_ENCODING) from None
    if "\r" in text:  # Python's csv module ends lines with \r\r\n on Windows, unless told not to.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text
