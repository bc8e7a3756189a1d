"""Reads the editors' grammars.

highlight.py words GRAMMAR    compares their words with the lexer's and with those on standard input
highlight.py colour GRAMMAR   marks up standard input with the TextMate grammar
"""

import json
import re
import sys
from pathlib import Path

# Vim's name for each TextMate scope.
COLOURS = {
    "comment.line": "Comment",
    "constant.language": "Constant",
    "constant.numeric": "Number",
    "entity.name.function": "Definition",
    "keyword": "Keyword",
    "storage.type": "Type",
    "string.quoted": "String",
    "support.function": "Builtin",
}


def colour_of(rule):
    return next(colour for scope, colour in COLOURS.items() if rule["name"].startswith(scope))


def textmate_rules(folder):
    (entry,) = json.loads((folder / "textmate/package.json").read_text())["contributes"]["grammars"]
    grammar = json.loads((folder / "textmate" / entry["path"]).read_text())
    assert grammar["scopeName"] == entry["scopeName"]
    return grammar["patterns"]


def textmate_words(folder):
    for rule in textmate_rules(folder):
        if match := re.fullmatch(r"\\b\(([\w|]+)\)\\b", rule["match"]):
            yield from ((colour_of(rule), word) for word in match[1].split("|"))


def vim_words(folder):
    syntax = (folder / "vim/syntax/kdsl.vim").read_text()
    for colour, words in re.findall(r"^syntax keyword kdsl(\w+) (.*?)(?: \w+=.*)?$", syntax, re.M):
        yield from ((colour, word) for word in words.split())


def compare_words(folder):
    wanted = {tuple(line.split()) for line in sys.stdin}
    reserved = re.findall(r'^ +"(\w+)" +\{', (folder / "lexer.re").read_text(), re.M)
    wanted -= {("Builtin", word) for word in reserved}
    # `range` is a name to the lexer, and syntax to the parser.
    wanted |= {("Constant" if word.istitle() else "Keyword", word) for word in [*reserved, "range"]}
    for words in textmate_words, vim_words:
        found = set(words(folder))
        assert found == wanted, f"{words.__name__}: lacks {wanted - found}, adds {found - wanted}"


def mark_up(folder):
    """As in TextMate, the leftmost match wins, and among those the first rule's."""
    rules = [(re.compile(rule["match"]), rule) for rule in textmate_rules(folder)]
    for line in sys.stdin.read().splitlines():
        at = 0
        while found := [
            (match, rule) for regex, rule in rules if (match := regex.search(line, at))
        ]:
            match, rule = min(found, key=lambda pair: pair[0].start())
            for group, part in rule.get("captures", {0: rule}).items():
                start, end = match.span(int(group))
                print(f"{line[at:start]}<{colour_of(part)} {line[start:end]}>", end="")
                at = end
        print(line[at:])


if __name__ == "__main__":
    {"words": compare_words, "colour": mark_up}[sys.argv[1]](Path(sys.argv[2]))
