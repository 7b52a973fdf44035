//! A Modbus TCP device as a server: `modbus MAP HOST:PORT [--write]`. `boiler.json` is a map.

mod device;
mod map;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::task::JoinSet;
use trunkline::prelude::*;
use trunkline::types::Resource;
use trunkline::{Call, ResourceDef};

use crate::device::Device;
use crate::map::{Map, Point};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const URI_PREFIX: &str = "modbus://points/";

struct Plant {
    map: Map,
    device: Device,
}

#[derive(Serialize, JsonSchema)]
struct Reading {
    name: String,
    /// The scaled number, or for a coil or discrete input, true or false.
    value: Value,
    unit: String,
}

impl Plant {
    fn point(&self, name: &str) -> Result<&Point> {
        Ok(self.map.points.get(name).ok_or(format!("There is no point `{name}`. See list_points."))?)
    }

    async fn read(&self, name: &str) -> Result<Reading> {
        let point = self.point(name)?;
        let value = point.decode(&self.device.read(point).await?);
        Ok(Reading { name: name.into(), value, unit: point.unit.clone() })
    }
}

/// Lists the device's points, with their units and what may be written. Use it first, to learn the names.
#[tool(read_only, closed_world)]
fn list_points(plant: State<Plant>) -> String {
    let describe = |(name, point): (&String, &Point)| {
        let range = point.write_range.map(|[least, most]| format!("Range: {least} to {most}."));
        let unit = if point.unit.is_empty() { String::new() } else { format!(" ({})", point.unit) };
        format!("{name}{unit}: {} {}\n", point.description, range.as_deref().unwrap_or("Read-only."))
    };
    plant.map.points.iter().map(describe).collect()
}

/// Reads one point from the device. Use it whenever you need its present value.
#[tool(read_only, closed_world)]
async fn read_point(
    plant: State<Plant>,
    /// The point's name, from list_points.
    name: String,
) -> Result<Json<Reading>> {
    plant.read(&name).await.map(Json)
}

/// Sets one point, once the person has agreed. It acts on real equipment: use it only when asked to.
#[tool(destructive, closed_world)]
async fn write_point(
    plant: State<Plant>,
    mut input: Input,
    /// The point's name, from list_points.
    name: String,
    /// The new value, in the point's unit. For a coil, 1 is on and 0 is off.
    value: f64,
) -> Result<String> {
    let point = plant.point(&name)?;
    let words = point.encode(value).map_err(|fault| format!("Nothing was written to {name}: {fault}."))?;
    // Remembered, since a question that changed between rounds would be asked again.
    let before = input.memo("before", async { Ok(plant.read(&name).await?.value) }).await?;
    let unit = &point.unit;
    if !input.confirm("sure", format!("Set {name} from {before} to {}?", format!("{value} {unit}").trim()))? {
        return Ok(format!("The person declined, so {name} is unchanged."));
    }
    // The device may have closed the connection meanwhile, and only a read is tried again.
    plant.read(&name).await?;
    plant.device.write(point, &words).await?;
    Ok(match plant.read(&name).await {
        Ok(after) => format!("{name} now reads {} {unit}", after.value).trim().into(),
        Err(error) => format!("{name} was written, but could not be read back. {error}"),
    })
}

/// The present value of a point.
#[resource("modbus://points/{name}", mime_type = "application/json")]
async fn reading(plant: State<Plant>, name: String) -> Result<Option<Json<Reading>>> {
    if plant.map.points.contains_key(&name) { Ok(Some(Json(plant.read(&name).await?))) } else { Ok(None) }
}

fn readings() -> ResourceDef {
    let list = |call: Call| async move {
        let describe = |(name, point): (&String, &Point)| Resource {
            uri: format!("{URI_PREFIX}{name}"),
            name: name.clone(),
            description: Some(point.description.clone()),
            ..Resource::default()
        };
        Ok(call.get::<State<Plant>>()?.map.points.iter().map(describe).collect())
    };
    reading().list(list).watch(|uri, call| {
        let (plant, name) = (call.get::<State<Plant>>()?, uri.trim_start_matches(URI_PREFIX));
        plant.point(name)?;
        // Dropping the set ends its task.
        let mut polling = JoinSet::new();
        polling.spawn(poll(plant.0, call.get()?, name.into()));
        Ok(polling)
    })
}

/// Modbus has no notices, so a point is read again and again while it has a subscriber. The first value
/// is announced too: it may have changed since the subscriber read it.
async fn poll(plant: Arc<Plant>, server: Server, name: String) {
    let mut last = None;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let now = Some(plant.read(&name).await.ok().map(|reading| reading.value));
        if now != last {
            server.resource_updated(&format!("{URI_PREFIX}{name}"));
        }
        last = now;
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (map, address, write) = match &arguments[..] {
        [map, address] => (map, address, false),
        [map, address, flag] if flag == "--write" => (map, address, true),
        _ => return Err("usage: modbus MAP HOST:PORT [--write]".into()),
    };
    let map = Map::read(map)?;
    let plant = Plant { device: Device::new(address, map.unit_id), map };
    let server = Server::new("modbus").state(plant).resource(readings).tool(list_points).tool(read_point);
    if write { server.tool(write_point) } else { server }.serve_stdio().await
}
