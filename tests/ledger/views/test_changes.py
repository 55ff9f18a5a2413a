import json
import random

import pytest

from ledger.views.changes import changed_bodies, changed_words, describe_change
from ledger.views.diff.alignment import edits
from ledger.views.diff.lines import changed_lines


def chat(*texts, **more):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return json.dumps({"model": "m", "messages": messages, **more}).encode()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Answer briefly.", "Answer fully.", "Answer [-briefly-]{+fully+}."),
        ("the cat sat", "the cart sat", "the [-cat-]{+cart+} sat"),
        ("one two three four", "one 2 3 four", "one [-two three-]{+2 3+} four"),
        ("", "new", "{+new+}"),
        ("a\nb", "a b", "a[-\\n-]{+ +}b"),
        ("end", "end\n", "end{+\\n+}"),
    ],
)
def test_whole_words_are_marked(old, new, expected):
    assert changed_words(old, new) == expected


def test_distant_edits_are_both_shown_without_the_text_between():
    middle = " ".join(f"word{n}" for n in range(1000))
    text = changed_words(f"red {middle} cold", f"blue {middle} hot")
    assert text.startswith("[-red-]{+blue+} word0") and text.endswith("word999 [-cold-]{+hot+}")
    assert len(text) < 140


def test_one_word_is_found_in_ten_megabytes():
    filler = "the same few words again " * 200_000
    text = describe_change(chat(f"{filler}yes {filler}"), chat(f"{filler}no {filler}"))
    assert text.startswith("messages[0].content: …") and "[-yes-]{+no+}" in text and len(text) < 140


def test_a_comparison_that_stops_early_says_so():
    filler = "la " * 3_000_000
    text = changed_words(f"red {filler}cold", f"blue {filler}hot")
    assert text.startswith("[-red-]{+blue+} la") and text.endswith("(and perhaps more)")


def test_messages_inserted_in_a_long_chat_are_one_change():
    turns = [f"turn {n}" if n % 2 else "Go on." for n in range(20_000)]
    text = describe_change(chat(*turns), chat(*turns[:2], "Why?", "Because.", *turns[2:]))
    assert text == 'messages[2]: inserted user "Why?"; assistant "Because."'


def test_a_window_that_slid_is_a_removal_and_an_insertion():
    turns = [f"turn {n}" for n in range(5000)]
    changes = changed_bodies(chat(*turns[:-2]), chat(*turns[2:]))
    assert [(change.verb, change.count) for change in changes] == [("removed", 2), ("inserted", 2)]


def test_an_edited_message_beside_an_inserted_one_is_shown_by_its_words():
    new = {"model": "m", "messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "hi you"}]}
    text = describe_change(chat("hi there"), json.dumps(new).encode())
    assert text == 'messages[0]: inserted system "S"; messages[1].content: hi [-there-]{+you+}'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b'{"t":1}', b'{"t":1.0}', "t: 1 became 1.0"),
        (b'{"t":1}', b'{"t":true}', "t: 1 became true"),
        (b'{"t":[NaN,0.0]}', b'{"t":[NaN,-0.0]}', "t[1]: 0.0 became -0.0"),
        (b'{"a":1}', b'{"b":1}', "a: dropped 1; b: added 1"),
        (b'{"a":1,"b":2}', b'{"b":2,"a":1}', 'its keys are in the order ["b", "a"]'),
        (b'{"a":1}', b'{"a": 1}', '{"a":{+ +}1}'),
        (b'{"a":1,"a":2,"b":1}', b'{"a":0,"a":2,"b":2}', '{"a":[-1-]{+0+},"a":2,"b":[-1-]{+2+}}'),
        (b'{"options":{"seed":1,"__x":1}}', b'{"options":{"seed":1,"__x":2}}', "options: __x: 1 became 2"),
        (b'{"o":{"a":1,"b":1}}', b'{"o":{"b":1,"a":1}}', 'o: {"[-a-]{+b+}": 1, "[-b-]{+a+}": 1}'),
        (b"\xff one", b"\xff two", "\\xff [-one-]{+two+}"),
    ],
)
def test_no_difference_in_the_bytes_goes_unnamed(old, new, expected):
    assert describe_change(old, new) == expected


def test_json_too_deep_to_parse_is_compared_as_text():
    assert "[-1-]{+2+}" in describe_change(*(b"[" * 100_000 + n + b"]" * 100_000 for n in (b"1", b"2")))


def test_the_same_edit_has_one_identity_whatever_surrounds_it():
    def identity(topic, word):
        (change,) = changed_bodies(chat(f"On {topic}, be brief."), chat(f"On {topic}, be {word}."))
        return change.identity

    assert identity("cats", "kind") == identity("the sea", "kind") != identity("cats", "calm")


@pytest.mark.parametrize("size", [5, 60, 2000])
def test_applying_the_edits_gives_the_new_sequence(size):
    draw = random.Random(size)
    for _ in range(40):
        alphabet = draw.choice([2, 20, 10 * size])
        old = [draw.randrange(alphabet) for _ in range(size)]
        new = list(old)
        for _ in range(draw.randrange(12)):
            at = draw.randrange(size)
            new[at : at + draw.randrange(4)] = [draw.randrange(alphabet) for _ in range(draw.randrange(4))]
        built = list(old)
        for i, j, k, m in reversed(edits(old, new)):
            built[i:j] = new[k:m]
        assert built == new


def test_a_line_diff_has_line_numbers_and_says_what_it_left_out():
    old = [b"line %d" % n for n in range(1, 50_000)]
    new = [line + b"!" if n % 100 == 9 else line for n, line in enumerate(old)]
    where, lines = changed_lines(b"\n".join(old), b"\n".join(new))
    assert where == "in 500 places, from line 10"
    assert lines[:3] == ["@@ -10 +10 @@", "-line 10", "+line 10!"] and lines[-1] == "… and 486 more places"


def test_line_endings_and_binary_files_are_named_as_such():
    assert changed_lines(b"a\r\nb\r\n", b"a\nb\n") == ("only in its line endings", [])
    assert changed_lines(b"\0a", b"\0bc") == ("(2 bytes, then 3)", [])
