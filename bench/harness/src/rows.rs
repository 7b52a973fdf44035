//! What is measured, on whom, and the goal of each row.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

/// Whose program is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Floor,
    Nginx,
    Rmcp,
    TowerMcp,
    McpProxy,
    Trunkline,
    /// Trunkline with 100 rules.
    WithRules,
    /// Trunkline, called with a JWT.
    WithJwt,
    /// Trunkline with ten secrets to mask.
    WithSecrets,
}

impl Subject {
    /// Whether goals are set against it. The floor and nginx do not speak MCP, and only show the room.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Rmcp | Self::TowerMcp | Self::McpProxy)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no subject is hidden").get_name())
    }
}

/// The part that the subject plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Role {
    Server,
    /// Called over HTTP, with the floor behind it.
    Gateway,
    /// A typed client that calls the floor.
    Client,
}

/// How the server that has the tool is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Transport {
    Http,
    Stdio,
}

/// The protocol that the caller speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Era {
    Legacy,
    Modern,
}

/// The size of a message, and how many are in flight.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Load {
    pub bytes: usize,
    pub callers: usize,
}

const SMALL: Load = Load { bytes: 80, callers: 32 };
const LARGE: Load = Load { bytes: 1 << 20, callers: 1 };

/// One line of the table.
#[derive(Debug, Serialize)]
pub struct Row {
    pub name: &'static str,
    pub role: Role,
    pub transport: Transport,
    pub era: Era,
    pub load: Load,
    /// How many times Trunkline's processor time the best peer should need.
    pub goal: f64,
}

impl Row {
    pub fn subjects(&self) -> Vec<Subject> {
        use Subject::*;
        match (self.role, self.transport) {
            (Role::Server, _) => vec![Floor, Rmcp, TowerMcp, Trunkline],
            (Role::Gateway, Transport::Http) => vec![Nginx, McpProxy, Trunkline],
            (Role::Gateway, Transport::Stdio) if self.era == Era::Modern => {
                vec![McpProxy, Trunkline, WithRules, WithJwt, WithSecrets]
            }
            (Role::Gateway, Transport::Stdio) => vec![McpProxy, Trunkline],
            (Role::Client, _) => vec![Rmcp, Trunkline],
        }
    }
}

const fn row(name: &'static str, role: Role, transport: Transport, era: Era, load: Load, goal: f64) -> Row {
    Row { name, role, transport, era, load, goal }
}

/// Every row, in the order of the table.
pub const ROWS: &[Row] = {
    use {Era::*, Role::*, Transport::*};
    &[
        row("server-http-small", Server, Http, Modern, SMALL, 2.3),
        row("server-http-legacy-small", Server, Http, Legacy, SMALL, 2.0),
        row("server-http-1mib", Server, Http, Modern, LARGE, 2.0),
        row("server-stdio-small", Server, Stdio, Modern, SMALL, 4.0),
        row("server-stdio-1mib", Server, Stdio, Modern, LARGE, 2.0),
        row("gateway-http-small", Gateway, Http, Modern, SMALL, 3.0),
        row("gateway-http-1mib", Gateway, Http, Modern, LARGE, 4.0),
        row("gateway-stdio-small", Gateway, Stdio, Modern, SMALL, 3.0),
        row("gateway-stdio-legacy-small", Gateway, Stdio, Legacy, SMALL, 2.0),
        row("gateway-stdio-1mib", Gateway, Stdio, Modern, LARGE, 5.0),
        row("client-http-small", Client, Http, Modern, SMALL, 2.0),
        row("client-stdio-small", Client, Stdio, Modern, SMALL, 2.0),
    ]
};
