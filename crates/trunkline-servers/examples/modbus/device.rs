//! The connection to a device: one request at a time, and a new connection after a failure.

use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{Mutex, MutexGuard};
use tokio_modbus::client::{Client, Context, tcp};
use tokio_modbus::{Request, Response, Slave};
use trunkline::Result;

use crate::map::{Point, Table};

const ANSWER_TIME: Duration = Duration::from_secs(5);

pub struct Device {
    address: String,
    unit_id: u8,
    connection: Mutex<Option<Context>>,
}

impl Device {
    pub fn new(address: &str, unit_id: u8) -> Self {
        Self { address: address.into(), unit_id, connection: Mutex::default() }
    }

    /// The point's registers. A bit is one register, of 0 or 1.
    pub async fn read(&self, point: &Point) -> Result<Vec<u16>> {
        let request = match point.table {
            Table::Coil => Request::ReadCoils,
            Table::DiscreteInput => Request::ReadDiscreteInputs,
            Table::Holding => Request::ReadHoldingRegisters,
            Table::Input => Request::ReadInputRegisters,
        };
        let request = request(point.address, point.width());
        let mut connection = self.connection.lock().await;
        let was_open = connection.is_some();
        let mut answer = self.send(&mut connection, request.clone()).await;
        // Devices close idle connections, and a read is safe to repeat.
        if was_open && connection.is_none() {
            answer = self.send(&mut connection, request).await;
        }
        let words = match answer? {
            Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
                bits.into_iter().take(1).map(u16::from).collect()
            }
            Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => words,
            _ => Vec::new(),
        };
        if words.len() != usize::from(point.width()) {
            return Err("The device answered with the wrong number of registers.".into());
        }
        Ok(words)
    }

    /// Sends the write once, whatever happens.
    pub async fn write(&self, point: &Point, words: &[u16]) -> Result<()> {
        let request = match (point.table, words) {
            (Table::Coil, _) => Request::WriteSingleCoil(point.address, words != [0]),
            (_, [word]) => Request::WriteSingleRegister(point.address, *word),
            _ => Request::WriteMultipleRegisters(point.address, words.into()),
        };
        self.send(&mut self.connection.lock().await, request).await.map(drop)
    }

    async fn send(
        &self,
        kept: &mut MutexGuard<'_, Option<Context>>,
        request: Request<'_>,
    ) -> Result<Response> {
        let exchange = async {
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => tcp::attach_slave(TcpStream::connect(&self.address).await?, Slave(self.unit_id)),
            };
            let answer = connection.call(request).await?;
            **kept = Some(connection);
            answer.map_err(|exception| trunkline::Error::from(format!("it refused: {exception}")))
        };
        let answer =
            tokio::time::timeout(ANSWER_TIME, exchange).await.unwrap_or_else(|_| Err("no answer".into()));
        answer.map_err(|error| format!("The device at {}: {error}", self.address).into())
    }
}
