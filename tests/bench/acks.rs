//! Durable acknowledgements of webhooks, while the gateway also answers them.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    fs::File,
    io::Write,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use gateway_tests::{Home, platforms::webhook};
use serde_json::json;

use crate::support::{
    instant_model::InstantModel,
    report::{milliseconds_at, print_header},
};

const CONNECTIONS: usize = 64;
const MESSAGES: usize = 20_000;
/// Enough that none reaches `limits.turns_per_minute`.
const CONVERSATIONS: usize = 1000;
const LONE_WRITES: usize = 2000;

pub async fn run() {
    let (home, model, callback) = (
        Home::default().with_env("NO_PROXY", "127.0.0.1"),
        InstantModel::start().await,
        webhook::start().await,
    );
    let agent =
        format!("models.instant = {{ base_url = {:?}, model = 'instant' }}\nagents.clerk = {{}}", model.url);
    let server = home.config(&format!("{agent}\n{}", webhook::config(&callback))).serve().await;
    let lone_rate = single_write_rate(&home);

    let (next, waits, began) = (Cell::new(0), RefCell::new(Vec::new()), Instant::now());
    let post_all = async |_| {
        while let number @ ..MESSAGES = next.replace(next.get() + 1) {
            let (body, began) =
                (json!({"from": number % CONVERSATIONS, "text": "Is my order on its way?"}), Instant::now());
            assert_eq!(webhook::send(&server, &number.to_string(), body).await.status, 200);
            waits.borrow_mut().push(began.elapsed());
        }
    };
    join_all((0..CONNECTIONS).map(post_all)).await;
    let rate = MESSAGES as f64 / began.elapsed().as_secs_f64();
    while callback.count() < MESSAGES {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let answered_rate = MESSAGES as f64 / began.elapsed().as_secs_f64();
    server.stop().await;
    assert_eq!(
        callback
            .delivered(MESSAGES)
            .await
            .iter()
            .map(|delivery| &delivery["key"])
            .collect::<HashSet<_>>()
            .len(),
        MESSAGES
    );

    let [median, tail] = [50, 99].map(|percentile| milliseconds_at(percentile, &mut waits.borrow_mut()));
    print_header(&["Case", "A second", "Against lone writes", "Median", "99th percentile"]);
    println!("| Lone writes to the disk | {lone_rate:.0} | 1.0 | | |");
    println!("| Acknowledged | {rate:.0} | {:.1} | {median:.1} ms | {tail:.1} ms |", rate / lone_rate);
    println!("| Answered and delivered | {answered_rate:.0} | {:.1} | | |", answered_rate / lone_rate);
    println!("\nAnswered against acknowledged: {:.2}", answered_rate / rate);
}

/// The highest rate possible if each message needed its own disk flush.
fn single_write_rate(home: &Home) -> f64 {
    let (mut file, began) = (File::create(home.outside("writes")).unwrap(), Instant::now());
    for _ in 0..LONE_WRITES {
        file.write_all(&[0; 100]).and_then(|()| file.sync_all()).unwrap();
    }
    LONE_WRITES as f64 / began.elapsed().as_secs_f64()
}
