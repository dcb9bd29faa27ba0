"""Lists in files, as people save them."""

import pytest

from samplecord.strategies.steps.lists import texts_in


@pytest.mark.parametrize("above", ["```json", "// exported"])
def test_a_json_list_below_another_line_is_not_read_as_lines(above):
    with pytest.raises(ValueError, match="valid JSON list"):
        texts_in(f'{above}\n[\n  "a testament to",\n  "delve"\n]')


def test_no_break_spaces_are_spaces_and_a_bracket_is_a_text():
    assert texts_in("a\xa0testament\n[\n]") == ("a testament", "[", "]")
