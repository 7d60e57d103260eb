//! One launch under the debugger: it runs until it stops, and then does as it is told.

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{Stepper, Thread};
use ocannl_debug_tools::check::words::Who;
use ocannl_debug_trace::op::Dimensions;

use super::Client;
use super::findings::Findings;
use super::points::Points;
use crate::code::{Code, Sources};
use crate::protocol::{At, News, Order, Reason, Stop};
use crate::values::Value;

const NO_NAMES: &str = "This kernel has no names for its variables. Compile it with `-G` to get them (Triton has \
    none). Its parameters are arg0, arg1 and so on.";
const STRAYED: &str =
    "Something other than this launch has changed its memory, so its past did not repeat exactly.";

pub struct Session<'p, 'a> {
    pub run: &'a Execution<'a>,
    pub code: &'a Code,
    pub stepper: &'a mut Stepper<'p>,
    pub client: Client,
    pub sources: Sources<'a>,
    pub points: Points,
    pub findings: Findings,
    /// The kernel's arguments, as they were at its entry.
    pub arguments: Vec<(String, Value)>,
    /// The chosen thread.
    pub focus: Thread,
    /// How many of its frames are shown. A stop at a line hides the inlined calls that the line begins with.
    pub depth: usize,
    /// The time of the end or the fault, once the user has been stopped there.
    pub last_time: Option<u64>,
    /// Counts operations, to look for orders now and then.
    pub steps: u32,
}

/// Why a motion has ended.
pub enum Halt {
    Stop(Reason, Vec<String>),
    /// It made no sense, and nothing has changed.
    Refused(String),
    /// The debugger is done with this launch.
    Leave,
}

impl Halt {
    pub fn saying(reason: Reason, text: impl Into<String>) -> Self {
        Self::Stop(reason, vec![text.into()])
    }
}

impl From<String> for Halt {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

impl<'p, 'a> Session<'p, 'a> {
    pub fn new(
        run: &'a Execution<'a>,
        stepper: &'a mut Stepper<'p>,
        client: Client,
        sources: Sources<'a>,
        points: Points,
    ) -> Self {
        Self {
            run,
            code: sources.code(),
            stepper,
            client,
            sources,
            points,
            findings: Findings::default(),
            arguments: Vec::new(),
            focus: Thread::default(),
            depth: usize::MAX,
            last_time: None,
            steps: 0,
        }
    }

    pub fn serve(mut self, stops_at_entry: bool) {
        let mut halt = self.begin(stops_at_entry);
        loop {
            let news = match halt {
                Halt::Stop(reason, text) => News::Stopped(self.stop(reason, text).into()),
                Halt::Refused(why) => News::Refused(why),
                Halt::Leave => return,
            };
            halt = self.obey(news).unwrap_or(Halt::Leave);
        }
    }

    /// Answers questions until there is an order to move, and gives what comes of that.
    fn obey(&mut self, news: News) -> std::io::Result<Halt> {
        self.client.link.send(&news)?;
        loop {
            match self.client.link.receive()? {
                Order::Wish(wishes) => {
                    self.client.wishes = wishes;
                    self.bind();
                }
                Order::Ask(question, at) => self
                    .client
                    .link
                    .send(&News::Answer(self.answer(question, at)))?,
                Order::Go(motion, at) => return Ok(self.go(motion, at)),
            }
        }
    }

    pub fn bind(&mut self) {
        let Client { wishes, link, .. } = &self.client;
        (self.points).bind(wishes, self.run, &mut self.sources, link);
    }

    /// A thread in words.
    pub fn who(&self, thread: Thread) -> String {
        let (block, thread) = (
            self.run.launch.block_at(thread.block),
            self.run.launch.thread(thread.number),
        );
        Who { block, thread }.to_string()
    }

    /// Refuses a warp that the launch does not have.
    pub fn check(&self, at: At) -> crate::Result<()> {
        let warps = self.run.launch.block.iter().product::<u32>().div_ceil(32);
        Self::number_of("warp", &[at.warp.unwrap_or(0).into()], [warps, 1, 1]).map(drop)
    }

    fn stop(&mut self, reason: Reason, mut text: Vec<String>) -> Stop {
        self.client.wishes.pause = false;
        text.extend(self.stepper.has_strayed().then(|| STRAYED.into()));
        let launch = match self.run.is_real() {
            true => {
                let site = self
                    .run
                    .stack()
                    .and_then(|it| it.site().map(|_| format!(" at {it}")));
                format!(
                    "launch {} of {}{}",
                    self.run.number,
                    self.run.describe(),
                    site.unwrap_or_default()
                )
            }
            false => self.run.describe(),
        };
        Stop {
            reason,
            text,
            launch: Some(launch),
            who: self.who(self.focus),
            warp: self.focus.number / 32,
            frame: self.shown_frames(At::default()).into_iter().next(),
            hint: (!self.code.has_names()).then(|| NO_NAMES.into()),
        }
    }

    /// The number of a block or a thread, from one number or from its coordinates among `extents`.
    pub fn number_of(what: &str, given: &[u64], extents: [u32; 3]) -> crate::Result<u64> {
        let [x, y, z] = extents.map(u64::from);
        let number = match *given {
            [number] => Some(number).filter(|&it| it < x * y * z),
            [a, b] => (a < x && b < y).then(|| a + x * b),
            [a, b, c] => (a < x && b < y && c < z).then(|| a + x * (b + y * c)),
            _ => None,
        };
        let given = Vec::from_iter(given.iter().map(u64::to_string)).join(",");
        number.ok_or(format!(
            "there is no {what} {given}; the launch has {} of them, counted from 0",
            Dimensions(extents)
        ))
    }
}
