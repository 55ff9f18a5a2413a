import re

import click
import msgspec
import pytest

import ledger
from ledger.state import protocol
from ledger.state.protocol_file import parse_protocol
from tests.docs import pages, reference

OPTIONS = {
    context.command_path: {name for option in context.command.get_params(context) for name in option.opts}
    for context in reference.contexts()
}


def text_of(name):
    return (pages.ROOT / name).read_text(encoding="utf-8")


def test_the_command_reference_is_current():
    assert text_of("docs/commands.md") == reference.render(), "Run `python -m tests.docs.reference`."


@pytest.mark.parametrize("context", list(reference.contexts()), ids=lambda context: context.command_path)
def test_every_command_and_option_has_help(context):
    options = [each for each in context.command.params if isinstance(each, click.Option)]
    assert context.command.help
    assert [option.name for option in options if option.hidden or not option.help] == []


@pytest.mark.parametrize("page", pages.ALL, ids=pages.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    broken = []
    for token in pages.inline(page):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and not target.startswith("https://"):
            path, _, anchor = target.partition("#")
            file = page.parent / path if path else page
            if not file.exists() or (anchor and anchor not in pages.anchors(file)):
                broken.append(target)
    assert broken == []


@pytest.mark.parametrize("page", pages.ALL, ids=pages.name)
def test_commands_in_prose_and_in_blocks_that_are_not_run_use_real_options(page):
    lines = [token.content for token in pages.inline(page) if token.type == "code_inline"]
    lines += [line for block in pages.blocks(page) if block.language == "sh" for line in pages.commands(block)]
    for line in lines:
        # What follows a script or a module is the study's own.
        if found := re.match(r"(replay|(?:ledger|seals) [a-z]+)(?= |$)(.*?)(?:\.py\b| -m | [#|&>]|$)", line):
            assert found[1] in OPTIONS, line
            assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", found[2])) <= OPTIONS[found[1]], line


def test_the_readme_links_to_every_page():
    assert [page.name for page in pages.MANUAL[1:] if f"({pages.name(page)})" not in text_of("README.md")] == []


def test_the_protocol_page_has_every_key_and_valid_examples():
    tables = protocol.Protocol, protocol.Budget, protocol.StopRules, protocol.Attest, protocol.Price
    keys = [field.name for table in tables for field in msgspec.structs.fields(table)]
    assert [key for key in keys if not re.search(rf"`\[*{key}\]*`", text_of("docs/protocol.md"))] == []
    examples = [block for block in pages.blocks(pages.ROOT / "docs/protocol.md") if block.language == "toml"]
    assert examples
    for block in examples:
        assert parse_protocol(block.text.encode()) != protocol.Protocol()


def test_the_api_page_has_every_public_name():
    page = text_of("docs/study-api.md")
    assert [name for name in ledger.__all__ if not re.search(rf"(`|ledger\.){name}\b", page)] == []
