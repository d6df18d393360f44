use gateway_plugin_sdk::{Result, json, testing::TestHost};

use crate::setup;

#[tokio::test]
async fn it_greets_by_name() -> Result<()> {
    let host = TestHost::new().start_with(setup, json!({})).await?;
    assert_eq!(host.call_tool("greet", json!({"name": "Ada"})).await?.text(), "Hello, Ada!");
    Ok(())
}
