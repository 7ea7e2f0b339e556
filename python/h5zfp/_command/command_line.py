"""The two spellings that argparse cannot take as they are: `@FILE` and `--reversible=NAME`."""

import os
import re

REVERSIBLE_BY_NAME = "--reversible-for"

# A backslash at the end of a line joins it to the next. Blanks after such a backslash are taken for an accident.
_JOINT = r"\\[ \t]*\n"
_PIECE = rf"""{_JOINT}|\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)"|(?P<plain>[^\s'"\\]+)"""
# A comment starts only where a word could, and ends with its line, whatever its last letter is.
_TOKEN = re.compile(rf"\s+|{_JOINT}|#[^\n]*|(?P<word>(?:{_PIECE})+)|(?P<unclosed>.)", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\\n|\\([$`"\\])')


def expand_files(words: list[str], within: tuple[str, ...] = ()) -> list[str]:
    """Replaces each `@FILE` by the words in the file, which are quoted and commented as in a shell."""
    expanded: list[str] = []
    for position, word in enumerate(words):
        if word == "--":
            return expanded + words[position:]
        # The names of files and datasets may start with @ too.
        is_name = (
            os.path.lexists(word) or expanded[-1:] == ["--dataset"] or ("=" in word and not os.path.exists(word[1:]))
        )
        if word.startswith("@") and not is_name:
            path = os.path.expanduser(word[1:])
            if os.path.realpath(path) in within:
                raise ValueError(f"{word} includes itself")
            expanded += expand_files(_words_in(path), (*within, os.path.realpath(path)))
        else:
            expanded.append(word)
    return expanded


def _words_in(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return split_as_a_shell(file.read() + "\n")
    except OSError as error:
        cure = f"for a file whose name starts with @, write ./@{path}"
        raise ValueError(f"cannot read arguments from {path}: {error.strerror}; {cure}") from None
    except UnicodeDecodeError:
        raise ValueError(f"cannot read arguments from {path}: it is not UTF-8 text") from None
    except ValueError as error:
        raise ValueError(f"cannot read arguments from {path}: {error}") from None


def split_as_a_shell(text: str) -> list[str]:
    """Follows a shell's quotes, escapes and comments, and expands nothing but a `~` that starts a word."""
    words = []
    for token in _TOKEN.finditer(text):
        if token["unclosed"]:
            line = text.count("\n", 0, token.start()) + 1
            raise ValueError(f"the quote in line {line} is not closed")
        if token["word"]:
            word = "".join(map(_unquoted, re.finditer(_PIECE, token["word"], re.DOTALL)))
            words.append(os.path.expanduser(word) if token["word"].startswith("~") else word)
    return words


def _unquoted(piece: re.Match[str]) -> str:
    if piece["double"]:
        return _ESCAPE_IN_QUOTES.sub(r"\1", piece["double"])
    return piece["escaped"] or piece["single"] or piece["plain"] or ""


def for_argparse(words: list[str]) -> list[str]:
    """`--reversible` takes a name only after `=`, since the next word may be a file. argparse needs two options."""
    end = words.index("--") if "--" in words else len(words)
    renamed = [
        REVERSIBLE_BY_NAME + word.removeprefix("--reversible") if word.startswith("--reversible=") else word
        for word in words[:end]
    ]
    return renamed + words[end:]


def stray_word_hint(words: list[str]) -> str:
    """What to add to an error about a word too many."""
    return "; for one name, write --reversible=NAME" if "--reversible" in words[:-1] else ""
