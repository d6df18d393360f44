def test_blocking_tools_hold_up_neither_each_other_nor_a_policy(serve):
    child = serve("""
        import threading
        everyone = threading.Barrier(101)

        @plugin.tool
        def meet():
            everyone.wait()
            return "met"

        @plugin.policy
        def release(call):
            everyone.wait()
            return Decision.allow()
    """)
    calls = [child.send("tool/call", name="meet") for _ in range(100)]
    assert child.result("policy/check", name="release", tool="meet") == {"decision": "allow"}
    assert [child.reply(call)["result"] for call in calls] == [{"text": "met"}] * 100


def test_a_tool_that_never_yields_holds_up_neither_ping_nor_exit(serve):
    child = serve("""
        import atexit, threading
        atexit.register(print, "tidied up")
        threading.Thread(target=threading.Event().wait).start()

        @plugin.tool
        def spin():
            plugin.log.info("spinning")
            while True:
                pass
    """)
    child.send("tool/call", name="spin")
    child.wait_for_log("spinning")
    assert child.result("ping") == {}
    child.process.stdin.close()
    assert child.exit_status() == 0
    assert child.log() == "tidied up\n"


def test_pings_wait_while_too_many_cancelled_handlers_hold_threads(serve):
    child = serve("""
        import threading
        released = threading.Event()
        plugin.tool(name="release")(lambda: released.set())
        plugin.policy(name="open")(lambda call: Decision.allow())

        @plugin.tool
        def hang():
            plugin.log.info("hanging")
            released.wait()
    """)
    calls = [child.send("tool/call", name="hang") for _ in range(20)]
    child.wait_for_log("hanging", times=20)
    for call in calls[:16]:
        child.write(method="$/cancel", params={"id": call})
    assert child.result("ping") == {}
    assert child.log() == ""

    child.write(method="$/cancel", params={"id": calls[16]})
    ping = child.send("ping")
    assert child.result("policy/check", name="open", tool="hang") == {"decision": "allow"}
    assert not child.has_replied(ping)
    assert child.log().startswith("17 cancelled handlers are still running")

    child.call("release")
    assert child.reply(ping)["result"] == {}
    assert [child.reply(call)["result"] for call in calls[17:]] == [{"text": ""}] * 3


def test_an_async_handler_sees_asyncio_cancellation(serve):
    child = serve("""
        import asyncio

        @plugin.tool
        async def wait():
            plugin.log.info("waiting")
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                plugin.log.info("cancelled")
                raise
    """)
    call = child.send("tool/call", name="wait")
    child.wait_for_log("waiting")
    child.write(method="$/cancel", params={"id": call})
    child.wait_for_log("cancelled")
    assert child.reply(call)["error"]["code"] == -32800
    assert child.log() == ""


def test_an_async_tool_that_blocks_the_loop_holds_up_no_plain_policy(serve):
    child = serve("""
        import threading
        released = threading.Event()
        plugin.policy(name="open")(lambda call: Decision.allow())
        plugin.tool(name="release")(lambda: released.set())

        @plugin.tool
        async def block():
            plugin.log.info("blocking")
            released.wait()
            return "released"
    """)
    call = child.send("tool/call", name="block")
    child.wait_for_log("blocking")
    assert child.result("policy/check", name="open", tool="block") == {"decision": "allow"}
    child.call("release")
    assert child.reply(call)["result"] == {"text": "released"}


def test_each_async_call_has_a_task_and_context_of_its_own(serve):
    child = serve("""
        import asyncio, contextvars
        caller = contextvars.ContextVar("caller", default="nobody")
        tasks = set()

        @plugin.tool
        async def visit(who: str):
            before = caller.get()
            caller.set(who)
            tasks.add(asyncio.current_task())
            return f"{before} {len(tasks)}"
    """)
    calls = [child.send("tool/call", name="visit", args={"who": "Ada"}) for _ in range(50)]
    texts = [child.reply(call)["result"]["text"] for call in calls]
    assert texts == [f"nobody {count}" for count in range(1, 51)]


def test_async_setup_shares_its_loop_with_handlers_and_may_register_them(serve):
    child = serve(
        """
        import asyncio

        @plugin.setup
        async def connect():
            loop = asyncio.get_running_loop()

            @plugin.tool(name=plugin.config["tool"])
            async def check():
                return [asyncio.get_running_loop() is loop, plugin.data_dir]
        """,
        config={"tool": "probe"},
    )
    assert child.call("probe") == {"text": '[true,"/data"]'}


def test_a_plain_interceptor_after_an_async_one_stays_off_the_loop(serve):
    child = serve("""
        import threading

        @plugin.interceptor("chat.params")
        async def first(event):
            event.data["thread"] = threading.get_ident()

        @plugin.interceptor("chat.params")
        def second(event):
            event.data = {"same": event.data["thread"] == threading.get_ident()}
    """)
    assert child.intercept("chat.params") == {"data": {"same": False}}


def test_requests_piped_in_at_once_wait_for_setup(launch):
    child = launch("""
        from gateway_sdk import Plugin
        plugin = Plugin()

        @plugin.setup
        def register():
            import decimal
            plugin.tool(name="late")(lambda: str(decimal.Decimal(1)))
    """)
    child.send("initialize", protocol_versions=[1])
    call = child.send("tool/call", name="late")
    assert child.reply(call)["result"] == {"text": "1"}


def test_a_message_may_span_many_reads(serve):
    child = serve("plugin.tool(name='echo')(lambda text: text)")
    assert child.call("echo", text="é" * 500_000) == {"text": "é" * 500_000}
