//! The PostgreSQL server that the SQL tests use.

use std::ops::Deref;

use trunkline_testkit::Postgres;

pub struct Cluster(Postgres);

impl Cluster {
    /// It has the superuser `admin`, and the plain role `model`, who owns the database `shop`.
    pub fn start() -> Option<Self> {
        let server = Postgres::start()?;
        server.run("CREATE ROLE model LOGIN");
        server.run("CREATE DATABASE shop OWNER model");
        Some(Self(server))
    }

    pub fn url(&self, user: &str) -> String {
        self.url_of(user, "shop")
    }
}

impl Deref for Cluster {
    type Target = Postgres;

    fn deref(&self) -> &Postgres {
        &self.0
    }
}
