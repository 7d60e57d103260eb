//! The program that is being debugged, and its launches.
//!
//! Threads turn all that can happen into events for one loop: a launch's news, and what a client sends. Several
//! launches may be under way. The user deals with one at a time, and any other that stops waits for its turn.

use std::collections::{BTreeMap, VecDeque};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;
use std::{fs, io};

use ocannl_debug_layer::execution::STEPPER_VARIABLE;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::protocol::{
    self, At, Link, Motion, News, Order, Point, Question, Stop, Stride, Target, Wishes,
};
use crate::values::Expression;

/// How long [`Debuggee::next`] waits for something to happen.
const TICK: Duration = Duration::from_millis(20);

pub enum Message {
    /// What a launch has said, or that it has ended.
    Launch(u64, Option<News>),
    /// What a client has sent, or that it has gone.
    Client(Option<Result<serde_json::Value>>),
}

pub enum Event {
    Stopped(Box<Stop>),
    Refused(String),
    /// What is known about a breakpoint has changed.
    Bound(u32),
    Client(Option<Result<serde_json::Value>>),
    Exited(ExitStatus),
}

/// What the thread that accepts launches needs too.
#[derive(Default)]
struct Shared {
    wishes: Wishes,
    launches: BTreeMap<u64, UnixStream>,
    is_detached: bool,
}

pub struct Debuggee {
    shared: Arc<Mutex<Shared>>,
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    /// Messages that came while an answer was awaited.
    backlog: VecDeque<Message>,
    /// The stops of launches that wait for their turn.
    waiting: VecDeque<(u64, Box<Stop>)>,
    /// The launch that the user deals with, and whether it has stopped.
    current: Option<(u64, bool)>,
    child: Option<Child>,
    /// Holds the socket.
    directory: Option<tempfile::TempDir>,
    /// For each breakpoint, its line in the launches so far, or why it has had none.
    pub bindings: BTreeMap<u32, Result<Option<u32>>>,
    last_id: u32,
    /// The launch of the latest stop.
    pub latest: Option<u64>,
}

impl Debuggee {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        let shared = Shared {
            wishes: Wishes {
                at_findings: true,
                ..Wishes::default()
            },
            ..Shared::default()
        };
        Self {
            shared: Arc::new(shared.into()),
            sender,
            receiver,
            backlog: VecDeque::new(),
            waiting: VecDeque::new(),
            current: None,
            child: None,
            directory: None,
            bindings: BTreeMap::new(),
            last_id: 0,
            latest: None,
        }
    }

    pub fn sender(&self) -> Sender<Message> {
        self.sender.clone()
    }

    /// Starts the program, and gives its process number.
    pub fn start(&mut self, mut command: Command) -> Result<u32> {
        let listen = || {
            let directory = tempfile::Builder::new().prefix("ocannl-step").tempdir()?;
            let path = directory.path().join("s");
            io::Result::Ok((UnixListener::bind(&path)?, path, directory))
        };
        let (listener, path, directory) = listen().map_err(|error| {
            format!(
                "cannot make a socket in {}: {error}; set TMPDIR to another directory",
                std::env::temp_dir().display()
            )
        })?;
        let child = command.env(STEPPER_VARIABLE, path).spawn();
        let child =
            child.map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
        let (shared, sender) = (self.shared.clone(), self.sender());
        thread::spawn(move || {
            for (stream, id) in listener.incoming().flatten().zip(0..) {
                // A launch that cannot be served finds its connection closed, and runs on.
                _ = admit(&shared, sender.clone(), stream, id);
            }
        });
        self.directory = Some(directory);
        Ok(self.child.insert(child).id())
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.current, Some((_, true)))
    }

    pub fn wishes(&self) -> Wishes {
        self.shared.lock().wishes.clone()
    }

    /// Changes the wishes of every launch. That which has stopped has bound its breakpoints when this returns.
    pub fn wish(&mut self, change: impl FnOnce(&mut Wishes)) {
        let mut shared = self.shared.lock();
        change(&mut shared.wishes);
        let order = Order::Wish(shared.wishes.clone());
        shared
            .launches
            .values()
            .for_each(|it| _ = protocol::send(it, &order));
        drop(shared);
        _ = self.ask::<()>(Question::Nothing, At::default());
    }

    /// A breakpoint or a watchpoint with a new number, which is yet to be wished for.
    pub fn point(&mut self, target: Target, condition: Option<&str>) -> Result<Point> {
        let condition = condition.filter(|it| !it.trim().is_empty());
        condition.map(str::parse::<Expression>).transpose()?;
        self.last_id += 1;
        Ok(Point {
            id: self.last_id,
            target,
            condition: condition.map(String::from),
        })
    }

    fn send(&mut self, order: &Order) -> Result<u64> {
        let Some((id, true)) = self.current else {
            return Err("no kernel has stopped".into());
        };
        // If it has gone, its reader says so.
        _ = self
            .shared
            .lock()
            .launches
            .get(&id)
            .map(|it| protocol::send(it, order));
        Ok(id)
    }

    pub fn go(&mut self, motion: Motion, at: At) -> Result<()> {
        // A launch that runs on may be waiting for another, which must then be able to stop.
        let is_step = !matches!(motion, Motion::Forwards(Stride::Continue));
        let id = self.send(&Order::Go(motion, at))?;
        self.current = is_step.then_some((id, false));
        Ok(())
    }

    pub fn ask<T: DeserializeOwned>(&mut self, question: Question, at: At) -> Result<T> {
        let id = self.send(&Order::Ask(question, at))?;
        loop {
            match self.receiver.recv().map_err(|it| it.to_string())? {
                Message::Launch(from, Some(News::Answer(answer))) if from == id => {
                    return serde_json::from_value(answer?).map_err(|it| it.to_string());
                }
                Message::Launch(from, None) if from == id => {
                    self.current = None;
                    return Err("the program has ended".into());
                }
                // What other launches say of a breakpoint waits, so that it becomes an event.
                Message::Launch(from, Some(News::Bound(point, binding))) if from == id => {
                    _ = self.note(point, binding)
                }
                other => self.backlog.push_back(other),
            }
        }
    }

    /// Returns whether that is news. A breakpoint that has had code in one kernel stays good.
    fn note(&mut self, point: u32, binding: Result<Option<u32>>) -> bool {
        let is_news = self
            .bindings
            .get(&point)
            .is_none_or(|it| it.is_err() && *it != binding);
        is_news
            .then(|| self.bindings.insert(point, binding))
            .is_some()
    }

    /// Gives what happens next, or nothing after a short while.
    pub fn next(&mut self) -> Option<Event> {
        let is_turn = |(id, _): &(u64, _)| self.current.is_none_or(|it| it == (*id, false));
        if let Some((id, mut stop)) =
            (self.waiting.iter().position(is_turn)).and_then(|it| self.waiting.remove(it))
        {
            self.current = Some((id, true));
            stop.launch.take_if(|_| self.latest.replace(id) == Some(id));
            self.wish(|it| (it.first, it.pause) = (None, false));
            return Some(Event::Stopped(stop));
        }
        let Some(message) = self
            .backlog
            .pop_front()
            .or_else(|| self.receiver.recv_timeout(TICK).ok())
        else {
            let status = self.child.as_mut()?.try_wait().ok()??;
            self.child = None;
            self.detach();
            return Some(Event::Exited(status));
        };
        match message {
            Message::Client(message) => return Some(Event::Client(message)),
            Message::Launch(_, Some(News::Bound(point, binding))) => {
                return self.note(point, binding).then_some(Event::Bound(point));
            }
            Message::Launch(_, Some(News::Answer(_))) => {}
            Message::Launch(..) if self.directory.is_none() => {}
            Message::Launch(id, Some(News::Stopped(stop))) => self.waiting.push_back((id, stop)),
            Message::Launch(id, Some(News::Refused(why))) => {
                self.current = Some((id, true));
                return Some(Event::Refused(why));
            }
            Message::Launch(id, None) => {
                self.waiting.retain(|it| it.0 != id);
                self.current.take_if(|it| it.0 == id);
            }
        }
        None
    }

    /// Whether its launches have been told to run on with no debugger.
    pub fn is_detached(&self) -> bool {
        self.shared.lock().is_detached
    }

    /// Lets the program run on with no debugger.
    pub fn detach(&mut self) {
        let mut shared = self.shared.lock();
        shared.is_detached = true;
        shared
            .launches
            .values()
            .for_each(|it| _ = it.shutdown(Shutdown::Both));
        (self.current, self.directory) = (None, None);
        self.waiting.clear();
    }

    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        self.current = None;
    }

    /// Sends a signal to the program, and to every process that it has started.
    pub fn signal(&self, signal: i32) {
        // All are found before any dies, and its children become another's.
        for process in self
            .child
            .iter()
            .flat_map(|it| with_descendants(it.id() as i32))
        {
            // SAFETY: this call has no preconditions.
            unsafe { libc::kill(process, signal) };
        }
    }
}

/// The program may be a script or a build tool, whose children are what uses the device.
fn with_descendants(process: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists =
        String::from_iter(threads.flat_map(|it| fs::read_to_string(it.path().join("children"))));
    let children = lists
        .split_whitespace()
        .flat_map(str::parse)
        .flat_map(with_descendants);
    [process].into_iter().chain(children).collect()
}

/// The status that a shell would give for a process.
pub fn exit_code(status: ExitStatus) -> i32 {
    (status.code()).unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Tells a new launch what is wished, and passes its news on from a thread of its own.
fn admit(
    shared: &Arc<Mutex<Shared>>,
    sender: Sender<Message>,
    stream: UnixStream,
    id: u64,
) -> io::Result<()> {
    let (mut link, mut known) = (Link::new(stream.try_clone()?), shared.lock());
    if known.is_detached {
        return Ok(());
    }
    link.send(&Order::Wish(known.wishes.clone()))?;
    let shared = shared.clone();
    thread::Builder::new().spawn(move || {
        while let Ok(news) = link.receive() {
            _ = sender.send(Message::Launch(id, Some(news)));
        }
        shared.lock().launches.remove(&id);
        _ = sender.send(Message::Launch(id, None));
    })?;
    known.launches.insert(id, stream);
    Ok(())
}
