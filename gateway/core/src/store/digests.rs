//! Digests of the messages in conversations whose history the client keeps, each with its classification level.

use std::collections::HashMap;

use gateway_protocol::messages::Classification;

use super::{Store, level_of, now, sql};
use crate::base::error::Result;

const DIGESTS_PER_QUERY: usize = 500;

impl Store {
    /// The level of each digest that is known.
    pub async fn digest_levels(&self, digests: &[&str]) -> Result<HashMap<String, Classification>> {
        let mut levels = HashMap::new();
        for digests in digests.chunks(DIGESTS_PER_QUERY) {
            let parameters = sql::parameters(0..digests.len());
            let query = format!("SELECT digest, taint FROM digests WHERE digest IN ({parameters})");
            let query = digests.iter().fold(sql::query_as(query), |query, digest| query.bind(*digest));
            let rows: Vec<(String, i64)> = query.fetch_all(&self.readers()).await?;
            levels.extend(rows.into_iter().map(|(digest, rank)| (digest, level_of(Some(rank)))));
        }
        Ok(levels)
    }

    /// Stores digests. From now on their levels rise with the session's taint, and never fall.
    pub async fn add_digests(
        &self,
        session: &str,
        mut digests: Vec<String>,
        level: Classification,
    ) -> Result<()> {
        // Sorted, so that two transactions cannot deadlock.
        digests.sort();
        let mut transaction = self.begin().await?;
        for digest in digests {
            let add = sql::query(
                "INSERT INTO digests AS known VALUES ($1, $2, $3, $4) ON CONFLICT (digest) DO UPDATE
                 SET session = $2, taint = CASE WHEN known.taint < $3 THEN $3 ELSE known.taint END, used_at = $4",
            );
            add.bind(digest)
                .bind(session)
                .bind(level as i64)
                .bind(now())
                .inline()
                .execute(&mut transaction)
                .await?;
        }
        transaction.commit().await
    }
}
