import json

import pytest

from child import LAUNCHER, ROOT

MANUALS = ROOT / "tests" / "fixtures" / "manuals"
SHOUT = {"tool_name": "plugin_sample_shout", "short_name": "shout"}
WELCOME = {"tool_name": "plugin_sample_welcome", "short_name": "welcome"}


def test_a_plain_plugin_offers_tools_and_rewrites_and_blocks_calls(spawn):
    child = spawn(LAUNCHER, MANUALS / "aru_sync.py")
    capabilities = child.initialize(config={"ceiling": 2})
    assert capabilities["interceptors"] == ["tool.execute.before", "permission.ask"]
    assert capabilities["tools"][0]["description"] == "Repeat text in capitals."
    assert child.call("shout", text="a", times=2) == {"text": "A A"}

    def before(**args):
        return child.intercept("tool.execute.before", **SHOUT, args=args)

    assert before(text="a") == {}
    assert before(text=" a ") == {"data": SHOUT | {"args": {"text": "a"}}}
    assert before(text="a", times=3) == {"block": "no more than 2 times"}
    assert child.intercept("permission.ask", category="read") == {
        "data": {"category": "read", "allow": True}
    }


def test_an_async_plugin_does_the_same(spawn):
    child = spawn(LAUNCHER, MANUALS / "aru_async.py")
    child.initialize(config={"greeting": "hello"})
    assert child.call("welcome", name="you") == {"text": "hello, you"}
    assert child.intercept("tool.execute.before", **WELCOME, args={"name": "stranger"}) == {
        "block": "strangers are not welcome"
    }
    assert child.intercept("tool.execute.after", **WELCOME, result="hi") == {
        "data": WELCOME | {"result": "hi!"}
    }
    assert child.intercept("shell.env", env={}) == {"data": {"env": {"REGION": "north"}}}
    assert child.intercept("session.compact", history=[1, 2]) == {"data": {"history": [2]}}
    assert child.log() == "checking welcome\n"


def test_a_hook_that_never_fires_loads_with_a_warning(spawn):
    child = spawn(LAUNCHER, MANUALS / "aru_sync.py")
    child.initialize()
    message = "Aru's 'config' hook never fires here, so its handler is unused"
    assert child.notifications == [{"level": "warn", "message": message}]


def test_any_error_but_a_permission_error_is_logged_and_skipped(spawn):
    child = spawn(LAUNCHER, MANUALS / "aru_sync.py")
    child.initialize()
    assert child.intercept("tool.execute.before", **SHOUT, args={"times": 101}) == {
        "block": "no more than 100 times"
    }
    assert "KeyError: 'text'" in child.log()


def test_event_handlers_see_every_event_and_their_errors_are_only_logged(launch):
    child = launch("""
        from aru.plugins import Hooks

        def plugin(ctx, options):
            hooks = Hooks()
            hooks.on("event")(lambda event: print(event.event_type, event.tool))

            @hooks.on("event")
            async def broken(event):
                raise RuntimeError("boom")

            return hooks
    """)
    observers = child.initialize()["observers"]
    assert [(each["name"], len(each["subscriptions"])) for each in observers] == [
        ("event", 13),
        ("event_2", 13),
    ]
    seen = {"event": "tool_call", "payload": {"tool": "bash"}}
    assert child.result("observer/event", name="event", **seen) == {}
    assert child.result("observer/event", name="event_2", **seen) == {}
    assert child.log().startswith("tool_call bash\n")
    assert "RuntimeError: boom" in child.log()


def test_ctx_names_the_agent_and_session_of_each_call_even_when_calls_overlap(launch):
    child = launch("""
        import asyncio
        import threading
        from functools import partial
        from aru.plugins import Hooks
        from gateway_sdk import Context

        def plugin(ctx, options):
            assert (ctx.agent, ctx.session) == (None, None)
            hooks, both = Hooks(), threading.Barrier(2)

            def plain(mark: str, **others):
                "Say who asks."
                both.wait(10)
                return f"{ctx.agent}{mark}{ctx.session}"

            async def waiting(own: Context):
                await asyncio.to_thread(both.wait, 10)
                return f"{ctx.agent}/{own.session}"

            @hooks.on("chat.message")
            async def sign(event):
                event.message = await asyncio.to_thread(plain, "/")

            hooks.on("event")(lambda event: print(ctx.agent, ctx.session))
            hooks.tools.update(plain=partial(plain, mark="/"), waiting=waiting)
            return hooks
    """)
    plain, _ = child.initialize()["tools"]
    assert plain["description"] == "Say who asks."
    assert list(plain["input_schema"]["properties"]) == ["mark"]

    def overlapping(method, **params):
        callers = [{"agent": "a", "session": "1"}, {"agent": "b", "session": "2"}]
        calls = [child.send(method, ctx=caller, **params) for caller in callers]
        return [child.reply(call)["result"] for call in calls]

    for tool in ("plain", "waiting"):
        assert overlapping("tool/call", name=tool) == [{"text": "a/1"}, {"text": "b/2"}]
    assert overlapping("interceptor/run", event="chat.message", data={}) == [
        {"data": {"message": "a/1"}},
        {"data": {"message": "b/2"}},
    ]
    child.result("observer/event", name="event", event="done", ctx={"agent": "c"})
    assert child.log() == "c None\n"


def test_changes_to_a_chat_are_passed_back(launch):
    child = launch("""
        from aru.plugins import Hooks

        def plugin(ctx, options):
            hooks = Hooks()
            hooks.on("chat.message")(lambda event: setattr(event, "message", "b"))
            hooks.on("chat.system.transform")(lambda event: setattr(event, "system_prompt", "b"))
            hooks.on("chat.messages.transform")(lambda event: event.messages.pop())
            hooks.on("chat.params")(lambda event: event.data.update(temperature=0))
            hooks.on("command.execute.before")(lambda event: setattr(event, "blocked", True))
            return hooks
    """)
    child.initialize()
    for event, field, before, after in [
        ("chat.message", "message", "a", "b"),
        ("chat.system.transform", "system_prompt", "a", "b"),
        ("chat.messages.transform", "messages", [1, 2], [1]),
        ("chat.params", "temperature", 1, 0),
        ("command.execute.before", "blocked", False, True),
    ]:
        assert child.intercept(event, **{field: before}) == {"data": {field: after}}


@pytest.mark.parametrize(
    ("tool", "args", "seen"),
    [
        ("bash", {"command": "git push"}, "bash git push"),
        ("write_file", {"path": "a.txt"}, "write a.txt"),
        ("plugin_bank_pay", {"amount": 5}, 'plugin_bank_pay {"amount": 5}'),
    ],
)
def test_a_permission_has_arus_category_and_subject(launch, tool, args, seen):
    child = launch("""
        from aru.plugins import Hooks

        def plugin(ctx, options):
            hooks = Hooks()
            hooks.on("permission.ask")(lambda event: print(event.category, event.subject))
            hooks.on("permission.ask")(lambda event: event.data.update(allow=False))
            return hooks
    """)
    child.initialize()
    asked = {"category": tool, "subject": json.dumps(args), "args": args, "allow": None}
    assert child.intercept("permission.ask", **asked) == {"data": asked | {"allow": False}}
    assert child.log() == f"{seen}\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass", "must return Hooks, not NoneType"),
        ("hooks.on('shell.envs')(print); return hooks", "did you mean 'shell.env'?"),
    ],
)
def test_a_faulty_factory_fails_the_handshake(launch, body, message):
    child = launch(f"""
        from aru.plugins import Hooks

        def plugin(ctx, options):
            hooks = Hooks()
            {body}
    """)
    assert message in child.error("initialize", protocol_versions=[1])["message"]
