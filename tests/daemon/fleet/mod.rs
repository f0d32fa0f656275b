//! Work on other machines. These fetch a NATS server, so they run only with `--ignored`.

mod cluster;
mod delegating;
mod faults;
mod hosts;
mod setting_up;
