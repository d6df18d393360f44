import json

import pytest

from child import LAUNCHER, ROOT

TOOLS = [
    {"type": "function", "function": {"name": name}}
    for name in ("plugin_bills_split_bill", "plugin_files_reread", "plugin_files_read")
]


@pytest.fixture
def example(spawn):
    def example(name, **settings):
        child = spawn(LAUNCHER, ROOT / "examples" / "plugins" / f"{name}.py")
        child.initialize(**settings)
        return child

    return example


def mask(child, text, known=()):
    return child.result("hook/run", name="mask_emails", stage="inbound", text=text, map=known)


def chat(child, *messages):
    return child.result("model/chat", api="rules", messages=messages, tools=TOOLS)["message"]


def test_mask_emails_reuses_known_tokens_and_avoids_lookalikes(example):
    text = "a@example.com, 'b.c+d@mail.example.com'. Not [EMAIL_2] or @home, but a@example.com."
    assert mask(example("mask_emails"), text, [{"fake": "[EMAIL_1]", "real": "a@example.com"}]) == {
        "text": "[EMAIL_1], '[EMAIL_3]'. Not [EMAIL_2] or @home, but [EMAIL_1].",
        "map": [{"fake": "[EMAIL_3]", "real": "b.c+d@mail.example.com"}],
    }


@pytest.mark.parametrize(
    ("start", "piece"), [("", "a"), ("", "a."), ("", "a@"), ("a@", "a-"), ("", "[")]
)
def test_mask_emails_finishes_on_one_endless_word(example, start, piece):
    noise = start + piece * 300_000
    result = mask(example("mask_emails"), f"{noise} a@example.com")
    assert result["text"] == f"{noise} [EMAIL_1]"


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        (
            "Split 90 between [EMAIL_1] and [EMAIL_2], [EMAIL_3].",
            "plugin_bills_split_bill",
            {"amount": 90, "people": ["[EMAIL_1]", "[EMAIL_2]", "[EMAIL_3]"]},
        ),
        (
            "please split $7.50 among A, B, and C",
            "plugin_bills_split_bill",
            {"amount": 7.5, "people": ["A", "B", "C"]},
        ),
        ('call read {"path": "a"}', "plugin_files_read", {"path": "a"}),
        ("call plugin_files_reread", "plugin_files_reread", {}),
    ],
)
def test_rules_calls_the_tool_that_a_message_names(example, text, name, arguments):
    [call] = chat(example("rules"), {"role": "user", "content": text})["tool_calls"]
    assert call["function"]["name"] == name
    assert json.loads(call["function"]["arguments"]) == arguments


@pytest.mark.parametrize(
    ("messages", "start"),
    [
        ([("user", "hello")], "I am not a language model"),
        ([("user", "call nothing {}")], "I have no tool named nothing."),
        ([("user", "call read {oops")], "Those arguments are not JSON"),
        ([("tool", "old"), ("user", "hi"), ("tool", "one"), ("tool", "two")], "one\ntwo"),
    ],
)
def test_rules_streams_what_it_says(example, messages, start):
    child = example("rules")
    reply = chat(child, *({"role": role, "content": content} for role, content in messages))
    assert reply["content"].startswith(start)
    assert "".join(piece["text"] for piece in child.notifications) == reply["content"]


def test_audit_logs_calls_and_blocks_the_configured_tools(example):
    child = example("audit", config={"blocked": ["bash"]})
    read = {"tool_name": "plugin_files_read", "short_name": "read", "args": {"path": "secret"}}
    assert child.intercept("tool.execute.before", **read) == {}
    assert child.intercept("tool.execute.after", **read, result="", is_error=True) == {}
    assert child.intercept("tool.execute.before", tool_name="bash", args={}) == {
        "block": "the audit plugin's config blocks bash"
    }
    assert child.log() == "calling read(path)\nread failed\nblocked bash\n"
