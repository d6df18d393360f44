//! A plugin over a limit is stopped and restarted, and one under its limits is left alone.

use futures_util::future::join_all;
use gateway_tests::{Scene, Server, assert_says, eventually};
use serde_json::{Value, json};

const NODE_HOG: &str = r#"
    import { getHeapStatistics } from "node:v8";
    import { Plugin, t } from "gateway-sdk";
    const kept = [];
    const fill = { buffer: () => Buffer.alloc(1 << 20, 1), heap: () => new Array(1 << 17).fill(0.5) };
    const args = { kind: t.string(), mib: t.integer(), keep: t.integer() };
    const heapLimit = () => getHeapStatistics().heap_size_limit / 2 ** 20;
    const plugin = new Plugin().tool("heap_limit", { description: "In MiB." }, heapLimit);
    export default plugin.tool("memory", { description: "Fill memory.", args }, ({ kind, mib, keep }) => {
      for (let count = 0; count < mib; count++) kept[count % keep] = fill[kind]();
    });
"#;

/// A gateway with the plugin `hog`, and a `witness` like it that has a tight limit on memory.
struct Pen {
    server: Server,
    scene: Scene,
}

impl Pen {
    async fn new(settings: &str) -> Self {
        let scene = Scene::new(&["hog"]).await;
        scene.manifest("hog", json!({"permissions": {"subprocess": true}}));
        Self::serve(scene, settings).await
    }

    async fn with_node(settings: &str) -> Self {
        let scene = Scene::new(&[]).await;
        scene.home.write("plugins/hog.mjs", NODE_HOG);
        Self::serve(scene, settings).await
    }

    async fn serve(scene: Scene, settings: &str) -> Self {
        scene.fixture("witness", "hog").manifest("witness", json!({"permissions": {"subprocess": true}}));
        scene.config(&format!(
            "plugins.hog = {{ {settings} }}
             plugins.witness.memory = '48MiB'
             limits.restart_max = '100ms'"
        ));
        Self { server: scene.home.serve().await, scene }
    }

    /// The call itself may end either way, as the gateway looks only now and then.
    async fn assert_stops(&self, plugin: &str, tool: &str, args: Value, reason: &str) {
        let before = self.scene.home.plugin(plugin).await;
        let answer = self.server.call(&format!("plugin_{plugin}_{tool}"), args.clone()).await;
        let restarted = async || {
            let info = self.scene.home.plugin(plugin).await;
            (info["state"] == "running" && info["pid"] != before["pid"]).then_some(info)
        };
        let after = eventually(&format!("a restart after {tool} {args} gave {answer:?}"), restarted).await;
        assert_eq!(after["restarts"], before["restarts"].as_u64().unwrap() + 1);
        assert_says(after["last_exit"].as_str().unwrap(), &["was stopped for going over its limit", reason]);
    }

    async fn run(&self, tool: &str, args: Value) {
        let answer = self.server.call(&format!("plugin_hog_{tool}"), args).await;
        assert_eq!(answer.body, json!({"text": "", "is_error": false}));
    }

    /// Each stop of the witness shows that the gateway has looked at every plugin again.
    async fn assert_left_alone(&self) {
        for _ in 0..2 {
            self.assert_stops("witness", "memory", json!({"mib": 64}), "48.0 MiB of memory").await;
        }
        let info = self.scene.home.plugin("hog").await;
        assert_eq!((&info["restarts"], &info["last_exit"]), (&json!(0), &Value::Null));
    }
}

#[tokio::test]
async fn memory_counts_whether_it_is_held_passes_in_a_burst_or_is_spread_over_children() {
    let pen = Pen::new("memory = '96MiB'").await;
    for (tool, args) in [
        ("memory", json!({"mib": 128})),
        ("memory", json!({"mib": 100, "keep": false})),
        ("children", json!({"count": 3, "mib": 40})),
    ] {
        pen.assert_stops("hog", tool, args, "96.0 MiB of memory (`plugins.hog.memory`)").await;
    }
    pen.run("memory", json!({"mib": 1})).await;
}

#[tokio::test]
async fn nodes_heap_and_its_buffers_both_count() {
    let pen = Pen::with_node("memory = '128MiB'").await;
    for kind in ["heap", "buffer"] {
        let args = json!({"kind": kind, "mib": 160, "keep": 160});
        pen.assert_stops("hog", "memory", args, "128.0 MiB of memory (`plugins.hog.memory`)").await;
    }
}

#[tokio::test]
async fn one_process_too_many_stops_the_plugin() {
    let pen = Pen::new("processes = 4").await;
    pen.run("children", json!({"count": 3})).await;
    pen.assert_left_alone().await;
    pen.assert_stops("hog", "children", json!({"count": 1}), "4 processes (`plugins.hog.processes`)").await;
}

#[tokio::test]
async fn sockets_to_the_proxy_count_only_while_they_are_open() {
    let pen = Pen::new("sockets = 8").await;
    pen.run("sockets", json!({"count": 8, "rounds": 100})).await;
    pen.assert_stops("hog", "sockets", json!({"count": 9}), "8 open sockets (`plugins.hog.sockets`)").await;
    pen.run("sockets", json!({"count": 8})).await;
}

#[tokio::test]
async fn sockets_count_with_any_network_too_and_once_however_many_children_share_them() {
    let pen = Pen::new("sockets = 16, network = 'any'").await;
    pen.run("sockets", json!({"count": 10})).await;
    pen.run("children", json!({"count": 2})).await;
    pen.assert_left_alone().await;
    pen.assert_stops("hog", "sockets", json!({"count": 17}), "16 open sockets (`plugins.hog.sockets`)").await;
}

#[tokio::test]
async fn memory_that_is_freed_or_shared_with_children_counts_once() {
    let pen = Pen::new("memory = '128MiB'").await;
    for _ in 0..4 {
        pen.run("memory", json!({"mib": 64, "keep": false})).await;
    }
    pen.run("memory", json!({"mib": 64})).await;
    pen.run("commands", json!({"times": 500})).await;
    pen.run("children", json!({"count": 3})).await;
    pen.assert_left_alone().await;
}

#[tokio::test]
async fn node_is_told_its_limit_and_may_make_more_garbage_than_that() {
    let pen = Pen::with_node("memory = '384MiB'").await;
    // Beside the old space, V8 counts a young one of its own choosing.
    let heap_mib: u32 = pen.server.call("heap_limit", json!({})).await.text().parse().unwrap();
    assert!((576..1024).contains(&heap_mib), "{heap_mib}");
    pen.run("memory", json!({"kind": "heap", "mib": 500, "keep": 1})).await;
    pen.assert_left_alone().await;
}

#[tokio::test]
async fn the_default_limits_have_room_for_a_thread_for_every_call_in_flight() {
    let pen = Pen::new("").await;
    join_all((0..256).map(|_| pen.run("meet", json!({"count": 256})))).await;
    pen.assert_left_alone().await;
}
