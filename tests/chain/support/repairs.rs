//! Listens to what the library logs about the chains that it repairs.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Listener(Mutex<Vec<String>>);

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "burn_chain::repair" && metadata.level() == Level::Info
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// The lines that are logged during some work. A process has one log, so the trial must have
/// `Need::Alone`.
pub fn repairs_during(work: impl FnOnce()) -> Vec<String> {
    static LISTENER: Listener = Listener(Mutex::new(Vec::new()));

    // It fails only when the listener is there already.
    let _ = log::set_logger(&LISTENER);
    LISTENER.0.lock().unwrap().clear();
    // A backend may wait for its device only while someone listens, so other trials have no log.
    log::set_max_level(LevelFilter::Info);
    work();
    log::set_max_level(LevelFilter::Off);
    LISTENER.0.lock().unwrap().clone()
}
