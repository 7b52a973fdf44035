//! A server with a tool, a resource template and a prompt. Its readings are a small built-in table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::prelude::*;

struct Stations(Vec<(&'static str, f64)>);

impl Stations {
    fn celsius(&self, city: &str) -> Option<f64> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(city)).map(|(_, celsius)| *celsius)
    }
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Units {
    #[default]
    Celsius,
    Fahrenheit,
}

#[derive(Serialize, JsonSchema)]
struct Weather {
    temperature: f64,
    units: Units,
}

/// Current weather in a city. Use it for now, and not for forecasts.
#[tool(read_only)]
async fn get_weather(
    stations: State<Stations>,
    /// The city's name, such as "Beijing".
    city: String,
    /// The scale of the temperature. The default is Celsius.
    units: Option<Units>,
) -> Result<Json<Weather>> {
    let celsius = stations.celsius(&city).ok_or(format!("There is no station in {city}."))?;
    let units = units.unwrap_or_default();
    let temperature = match units {
        Units::Celsius => celsius,
        Units::Fahrenheit => celsius * 1.8 + 32.0,
    };
    Ok(Json(Weather { temperature, units }))
}

/// The latest reading of a city's station.
#[resource("weather://{city}/current", mime_type = "text/plain")]
async fn current(stations: State<Stations>, city: String) -> Option<String> {
    stations.celsius(&city).map(|celsius| format!("{celsius} °C"))
}

/// Asks what to wear in a city today.
#[prompt]
async fn what_to_wear(
    /// The city's name.
    city: String,
) -> String {
    format!("Look up the weather in {city}, and tell me what to wear.")
}

#[tokio::main]
async fn main() -> Result<()> {
    let stations = Stations(vec![("Beijing", 3.0), ("Lagos", 31.0), ("Lima", 24.5)]);
    Server::new("weather")
        .state(stations)
        .tool(get_weather)
        .resource(current)
        .prompt(what_to_wear)
        .serve()
        .await
}
