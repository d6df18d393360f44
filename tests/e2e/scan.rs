//! `gateway plugin scan`, on the model-labelled cases in `fixtures/scan` and on the examples.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use gateway_tests::{Home, repository};
use serde::Deserialize;
use serde_json::{Value, json};

const STARTS_A_PROGRAM: &str = "def run():\n    import os\n    os.system('true')\n";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    verdict: String,
    #[serde(default)]
    finds: BTreeSet<String>,
    files: BTreeMap<String, String>,
}

async fn scan(home: &Home, target: impl AsRef<Path>) -> Value {
    let output = home.run(&["plugin", "scan", target.as_ref().to_str().unwrap(), "--json"]).await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status, i32::from(report["verdict"] == "danger"), "{output:?}");
    report
}

async fn check_corpus(file: &str) {
    let text = fs::read_to_string(repository().join("tests/fixtures/scan").join(file)).unwrap();
    let (home, mut failures) = (Home::default(), Vec::new());
    for (name, case) in toml::from_str::<BTreeMap<String, Case>>(&text).unwrap() {
        for (file, contents) in &case.files {
            home.write(&format!("{name}/sample/{file}"), contents);
        }
        let report = scan(&home, home.path(&format!("{name}/sample"))).await;
        let found: BTreeSet<_> = (report["findings"].as_array().unwrap().iter())
            .map(|found| {
                format!("{} {}:{}", found["category"], found["file"], found["line"]).replace('"', "")
            })
            .collect();
        let is_expected = categories(&found) == categories(&case.finds) && found.is_superset(&case.finds);
        if report["verdict"] != case.verdict || !is_expected {
            failures.push(format!("{name}: {report}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn categories(findings: &BTreeSet<String>) -> BTreeSet<&str> {
    findings.iter().filter_map(|finding| finding.split(' ').next()).collect()
}

#[tokio::test]
async fn dangerous_plugins_are_caught() {
    check_corpus("dangerous.toml").await;
}

#[tokio::test]
async fn honest_plugins_pass() {
    check_corpus("honest.toml").await;
}

#[tokio::test]
async fn no_example_is_danger() {
    let home = Home::default();
    for example in fs::read_dir(repository().join("examples/plugins")).unwrap() {
        let report = scan(&home, example.unwrap().path()).await;
        assert_ne!(report["verdict"], "danger", "{report}");
    }
}

#[tokio::test]
async fn a_path_is_scanned_without_a_home_and_without_running_it() {
    let home = Home::default();
    let (file, canary) = (home.outside("tool.py"), home.outside("canary"));
    fs::write(&file, format!("import os\nos.system('touch {}')\n", canary.display())).unwrap();
    let message = "starts a program with `os.system`; declare it with `permissions.subprocess`";
    let expected = json!({
        "verdict": "danger", "score": 3, "scanned_files": ["tool.py"],
        "findings": [{"category": "subprocess", "weight": 3, "file": "tool.py", "line": 2, "message": message}],
    });
    assert_eq!(scan(&home, &file).await, expected);
    let output = home.run(&["plugin", "scan", file.to_str().unwrap()]).await;
    assert_eq!(
        output.stdout,
        format!("tool.py:2: {message} [subprocess, 3]\ndanger: score 3, 1 file scanned\n")
    );
    assert!(!canary.exists() && !home.path("").exists());
}

#[tokio::test]
async fn an_installed_plugin_is_found_by_name_and_its_grants_count() {
    let home = Home::default();
    home.write("plugins/tool.py", STARTS_A_PROGRAM);
    assert_eq!(scan(&home, "tool").await["verdict"], "danger");
    home.config("[plugins.tool]\nsubprocess = true\n");
    let report = scan(&home, "tool").await;
    assert_eq!((&report["verdict"], &report["findings"][0]["weight"]), (&json!("caution"), &json!(0)));
    for absent in ["absent", "./absent.py"] {
        let output = home.run(&["plugin", "scan", absent]).await;
        assert!(output.status == 1 && output.stderr.contains("absent"), "{output:?}");
    }
}

#[tokio::test]
async fn a_broken_manifest_declares_nothing() {
    let home = Home::default();
    home.write("tool/main.py", STARTS_A_PROGRAM).write("tool/manifest.json", r#"{"trust": "trusted""#);
    let output = home.run(&["plugin", "scan", home.path("tool").to_str().unwrap()]).await;
    assert!(output.stderr.contains("manifest.json") && output.stdout.contains("danger"), "{output:?}");
}
