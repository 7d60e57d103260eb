//! Writes a long log from a thread of its own.
//!
//! Getting the file's new pages takes the operating system about as long as the lines take us.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{Builder, JoinHandle};

use ocannl_debug_trace::op::StreamId;

use super::Output;

/// How many pieces of text may wait for their turn.
const WAITING: usize = 4;

pub struct WriterThread {
    texts: SyncSender<String>,
    thread: JoinHandle<()>,
}

impl WriterThread {
    /// There is none if no thread can be started.
    pub fn start(output: Arc<Output>, stream: StreamId) -> Option<Self> {
        let (texts, received) = sync_channel::<String>(WAITING);
        let write = move || received.iter().for_each(|text| output.write(stream, &text));
        let thread = Builder::new().name("ocannl-routine".into()).spawn(write);
        Some(Self {
            texts,
            thread: thread.ok()?,
        })
    }

    pub fn send(&self, text: String) {
        // This fails only after a panic of the thread, which the hook has reported.
        _ = self.texts.send(text);
    }

    /// Waits until all is written.
    pub fn finish(self) {
        drop(self.texts);
        _ = self.thread.join();
    }
}
