pub use trunkline_tls::config;
