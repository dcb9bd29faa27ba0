"""Which entries of a lorebook the latest messages trigger."""

import pytest

from samplecord.bot.characters.editing import read_lorebook
from samplecord.bot.characters.keys import Haystack
from samplecord.bot.characters.macros import Macros
from samplecord.bot.characters.scanning import scan
from support.cards import book, entry


def scanned(document, *messages, budget=1000, seed=0):
    return scan([read_lorebook(document)], messages, Macros("Mira", "Ana", seed), budget)


def taken(document, *messages, **options):
    return [each.entry.content for each in scanned(document, *messages, **options).taken]


@pytest.mark.parametrize(
    ("key", "message", "is_found", "fields"),
    [
        ("cat", "A CAT!", True, {}),
        ("cat", "a category, then a cat", True, {}),
        ("cat", "concatenate", False, {}),
        ("cat", "cats", True, {"extensions": {"match_whole_words": False}}),
        ("Cat", "a cat", False, {"case_sensitive": True}),
        ("caf", "café", False, {}),
        ("c++", "I write C++.", True, {"use_regex": True}),
        ("a.c", "abc", False, {"use_regex": True}),
        ("king's road", "the King’s Road", True, {}),
        ("灯塔", "这座灯塔很高", True, {}),
        ("Mira", "我是Mira的朋友", True, {}),
        ("{{char}}", "hi mira", True, {}),
        ("/drag(on|ée)s?/i", "DRAGONS", True, {}),
        ("/dragon/", "DRAGON", False, {}),
        ("/(/", "a /(/ b", True, {}),
        ("cat", "cat", False, {"enabled": False}),
        ("", "anything", True, {"constant": True}),
        ("", "anything", False, {}),
    ],
)
def test_a_key_is_found(key, message, is_found, fields):
    assert bool(taken(book(entry(key, "lore", **fields)), message)) == is_found


def test_only_the_last_messages_are_scanned():
    entries = [entry(word, word.upper()) for word in ("one", "two", "three")]
    assert taken(book(*entries), "one", "two", "three") == ["TWO", "THREE"]
    assert taken(book(*entries, scan_depth=1), "one", "two", "three") == ["THREE"]
    assert taken(book(*entries, scan_depth=0), "one", "two", "three") == []
    assert taken(book(entry("one", "x", scan_depth=9)), "one", "two", "three") == ["x"]


@pytest.mark.parametrize(
    ("fields", "found_in"),
    [
        ({"selective": False}, [0, 1, 2]),
        ({"secondary_keys": []}, [0, 1, 2]),
        ({}, [1, 2]),
        ({"selectiveLogic": 1}, [0, 1]),
        ({"selectiveLogic": 2}, [0]),
        ({"extensions": {"selectiveLogic": 3}}, [2]),
    ],
)
def test_secondary_keys(fields, found_in):
    fields = {"selective": True, "secondary_keys": ["red", "old"]} | fields
    document = book(entry("ship", "lore", **fields))
    messages = ["a ship", "a red ship", "an old red ship", "old and red"]
    assert [n for n, message in enumerate(messages) if taken(document, message)] == found_in


def test_entries_trigger_each_other():
    a, b, c = entry("a", "see b"), entry("b", "see c"), entry("c", "see a")
    assert taken(book(c, b, a), "a") == ["see b", "see c", "see a"]
    assert taken(book(a, b, c, recursive_scanning=False), "a") == ["see b"]
    assert taken(book(a, b | {"preventRecursion": True}, c), "a") == ["see b", "see c"]
    assert taken(book(a, b | {"excludeRecursion": True}, c), "a") == ["see b"]


def test_the_budget_drops_the_lowest_priority_and_then_the_lowest_order():
    def ten_tokens(letter, order, **fields):
        return entry("key", letter * 35, insertion_order=order, **fields)

    entries = [ten_tokens("c", 3), ten_tokens("a", 1, priority=5), ten_tokens("b", 2)]
    huge = entry("key", "z" * 9000, priority=9)
    for budget, letters in {30: "abc", 29: "ac", 10: "a"}.items():
        found = taken(book(*entries, huge, token_budget=budget), "key")
        assert "".join(text[0] for text in found) == letters
    assert len(scanned(book(*entries, token_budget=500), "key", budget=10).over_budget) == 2


def test_sillytaverns_own_file_and_the_wrapper_of_v3():
    entries = {
        "0": {"key": ["a"], "keysecondary": [], "content": "late", "order": 9, "scanDepth": None},
        "1": {"key": "b, a", "content": "@@depth 4\n@@@fallback\nearly", "order": 1, "position": 0},
        "2": {"key": ["a"], "content": "off", "disable": True},
    }
    assert taken({"entries": entries}, "a") == ["early", "late"]
    assert taken({"spec": "lorebook_v3", "data": book(entry("a", "x"))}, "a") == ["x"]


def test_an_entry_with_a_probability_follows_the_seed():
    document = book(entry("a", "x", probability=30))
    assert 40 < sum(len(taken(document, "a", seed=seed)) for seed in range(200)) < 80


def test_a_slow_pattern_is_passed_over():
    found = scanned(book(entry("/(a|aa)+$/", "slow"), entry("b", "quick")), "a" * 200 + " b")
    assert [each.entry.content for each in found.taken] == ["quick"]
    assert [entry.content for entry in found.too_slow] == ["slow"]


@pytest.mark.parametrize(
    ("plain", "other"), [("cat", "ｃａｔ"), ("café", "cafe\u0301"), ("Gull Rock", "Gull\xa0Rock")]
)
def test_a_key_is_found_in_any_of_its_unicode_forms(plain, other):
    assert Haystack(f"The {plain}?").has(other) and Haystack(f"The {other}?").has(plain)
