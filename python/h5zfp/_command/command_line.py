"""The two spellings that argparse cannot take as they are: `@FILE` and `--reversible=NAME`."""

import os
import shlex

REVERSIBLE_BY_NAME = "--reversible-for"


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
            # A command that was pasted in may have lines that end in a backslash.
            return shlex.split(file.read().replace("\\\n", ""), comments=True)
    except OSError as error:
        cure = f"for a file whose name starts with @, write ./@{path}"
        raise ValueError(f"cannot read arguments from {path}: {error.strerror}; {cure}") from None
    except UnicodeDecodeError:
        raise ValueError(f"cannot read arguments from {path}: it is not UTF-8 text") from None
    except ValueError as error:
        raise ValueError(f"cannot read arguments from {path}: {error}") from None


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
