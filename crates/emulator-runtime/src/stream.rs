//! Streams and events: what runs when.

use crate::call::{Call, FromArguments};
use crate::capture::CapturePosition;
use crate::error::{Error, Result, require};
use crate::executor::OperationRunner;
use crate::handles::{Handle, new_handle};
use crate::notice::NoticeKind;
use crate::operation::{StreamOperation, ValueCondition};
use crate::transfer::Memories;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;
use shim::protocol::ShimCommand;
use shim::stubs::RUN_HOST_FUNCTIONS;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use target::{Origin, Tid};

const LEGACY: Handle = 1;
const PER_THREAD: Handle = 2;
pub const NON_BLOCKING: u32 = 1;
/// How long a stream's thread outlives its work.
const LINGER: Duration = Duration::from_millis(500);
/// A program that is this many operations ahead of a stream waits, as it does for a GPU.
const MAX_QUEUED: usize = 1 << 16;

#[derive(Default)]
pub struct Stream {
    pub handle: Handle,
    pub flags: u32,
    pub priority: i32,
    pub capture: Mutex<Option<CapturePosition>>,
    /// Its `cudaStreamAttrValue`s, which only tune speed and are kept to be read back.
    pub attributes: Mutex<FxHashMap<u32, [u64; 8]>>,
    queue: Mutex<StreamQueue>,
    has_work: Condvar,
    has_progressed: Condvar,
}

#[derive(Default)]
struct StreamQueue {
    tasks: VecDeque<Task>,
    submitted: u64,
    completed: u64,
    has_thread: bool,
    /// What may hold up the task that the stream's thread has taken.
    blockers: Option<Blockers>,
}

/// What may keep a task from ending.
#[derive(Clone)]
struct Blockers {
    after: Vec<StreamPoint>,
    is_launch: bool,
    condition: Option<ValueCondition>,
}

struct Task {
    after: Vec<StreamPoint>,
    operation: StreamOperation,
    origin: Origin,
    /// Gets the time at which the task ends.
    stamp: Option<Arc<OnceLock<Instant>>>,
}

impl Task {
    fn blockers(&self) -> Blockers {
        let condition = if let StreamOperation::AwaitValue(condition) = self.operation {
            Some(condition)
        } else {
            None
        };
        Blockers {
            after: self.after.clone(),
            is_launch: matches!(self.operation, StreamOperation::Kernel(_)),
            condition,
        }
    }
}

/// A point in a stream's work.
#[derive(Clone)]
pub struct StreamPoint {
    stream: Arc<Stream>,
    count: u64,
}

impl StreamPoint {
    pub fn is_reached(&self) -> bool {
        self.stream.queue.lock().completed >= self.count
    }

    pub fn wait(&self) {
        self.stream
            .has_progressed
            .wait_while(&mut self.stream.queue.lock(), |queue| {
                queue.completed < self.count
            });
    }

    pub fn wait_for(&self, time: Duration) {
        let mut queue = self.stream.queue.lock();
        self.stream.has_progressed.wait_while_for(
            &mut queue,
            |queue| queue.completed < self.count,
            time,
        );
    }
}

impl Stream {
    pub fn is_legacy(&self) -> bool {
        self.handle == LEGACY
    }

    /// Whether work in one of the two waits for earlier work in the other.
    pub fn synchronizes_with(&self, other: &Self) -> bool {
        self.handle == other.handle
            || ((self.is_legacy() || other.is_legacy())
                && (self.flags | other.flags) & NON_BLOCKING == 0)
    }

    /// The end of the stream's work, unless that is done.
    fn pending(self: &Arc<Self>) -> Option<StreamPoint> {
        let queue = self.queue.lock();
        (queue.completed < queue.submitted).then(|| StreamPoint {
            stream: Arc::clone(self),
            count: queue.submitted,
        })
    }

    /// If the stream is full, the point at which it will have room again.
    fn backlog(self: &Arc<Self>) -> Option<StreamPoint> {
        let queue = self.queue.lock();
        (queue.tasks.len() >= MAX_QUEUED).then(|| StreamPoint {
            stream: Arc::clone(self),
            count: queue.completed + 1,
        })
    }

    fn push(self: &Arc<Self>, executor: &Arc<OperationRunner>, task: Task) -> Result<StreamPoint> {
        let mut queue = self.queue.lock();
        if !queue.has_thread {
            let stream = Arc::clone(self);
            let executor = Arc::clone(executor);
            let thread = std::thread::Builder::new().name("CUDA stream".into());
            thread
                .spawn(move || stream.work(&executor))
                .map_err(|_| Error::OperatingSystem)?;
            queue.has_thread = true;
        }
        queue.tasks.push_back(task);
        queue.submitted += 1;
        let mark = StreamPoint {
            stream: Arc::clone(self),
            count: queue.submitted,
        };
        drop(queue);
        self.has_work.notify_one();
        Ok(mark)
    }

    fn work(&self, executor: &OperationRunner) {
        while let Some(Task {
            after,
            operation,
            origin,
            stamp,
        }) = self.next_task()
        {
            after.iter().for_each(StreamPoint::wait);
            executor.run(operation, origin);
            if let Some(stamp) = stamp {
                stamp.get_or_init(Instant::now);
            }
            let mut queue = self.queue.lock();
            queue.completed += 1;
            queue.blockers = None;
            drop(queue);
            self.has_progressed.notify_all();
        }
    }

    fn next_task(&self) -> Option<Task> {
        let mut queue = self.queue.lock();
        self.has_work
            .wait_while_for(&mut queue, |queue| queue.tasks.is_empty(), LINGER);
        let task = queue.tasks.pop_front();
        queue.has_thread = task.is_some();
        queue.blockers = task.as_ref().map(Task::blockers);
        task
    }
}

/// Every stream that is in use or still has work.
pub struct Streams {
    legacy: Arc<Stream>,
    all: Mutex<Vec<Arc<Stream>>>,
    /// A stream for the runtime's own clean-up, which the program never waits for.
    housekeeping: Arc<Stream>,
    /// What each thread of the program that is in a call waits for.
    waiters: Mutex<FxHashMap<Tid, StreamPoint>>,
}

impl Default for Streams {
    fn default() -> Self {
        let legacy = Arc::new(Stream {
            handle: LEGACY,
            ..Stream::default()
        });
        Self {
            all: Mutex::new(vec![Arc::clone(&legacy)]),
            legacy,
            housekeeping: Arc::default(),
            waiters: Mutex::default(),
        }
    }
}

impl Streams {
    pub fn create(&self, flags: u32, priority: i32) -> Arc<Stream> {
        let stream = Arc::new(Stream {
            handle: new_handle(),
            flags,
            priority,
            ..Stream::default()
        });
        let mut all = self.all.lock();
        all.retain(|stream| Arc::strong_count(stream) > 1);
        all.push(Arc::clone(&stream));
        stream
    }

    pub fn select<T>(&self, pick: impl FnMut(&Arc<Stream>) -> Option<T>) -> Vec<T> {
        self.all.lock().iter().filter_map(pick).collect()
    }

    pub fn pending(&self) -> Vec<StreamPoint> {
        self.select(Stream::pending)
    }

    fn wait_as(&self, tid: Tid, mark: &StreamPoint) {
        self.waiters.lock().insert(tid, mark.clone());
        mark.wait();
        self.waiters.lock().remove(&tid);
    }

    /// Whether a thread of the program waits for work that is not done.
    pub fn holds_up(&self, tid: Tid) -> bool {
        let awaited = self.waiters.lock().get(&tid).cloned();
        awaited.is_some_and(|mark| !mark.is_reached())
    }

    /// If no stream can get on until a launch ends, hashes how far each has come and returns how
    /// many are in a launch.
    pub fn hash_blocked(&self, memories: Memories, hasher: &mut impl Hasher) -> Option<usize> {
        let mut launches = 0;
        for stream in self
            .select(|stream| Some(Arc::clone(stream)))
            .iter()
            .chain([&self.housekeeping])
        {
            let queue = stream.queue.lock();
            (stream.handle, queue.submitted, queue.completed).hash(hasher);
            if queue.completed == queue.submitted {
                continue;
            }
            let Blockers {
                after,
                is_launch,
                condition,
            } = queue.blockers.clone()?;
            drop(queue);
            let awaits_value = || {
                condition.is_some_and(|condition| matches!(condition.holds(memories), Ok(false)))
            };
            if after.iter().all(StreamPoint::is_reached) && !awaits_value() {
                launches += is_launch.then_some(1)?;
            }
        }
        Some(launches)
    }

    /// What new work in `stream` has to wait for.
    pub fn pending_before(&self, stream: &Stream) -> Vec<StreamPoint> {
        self.select(|other| stream.synchronizes_with(other).then(|| other.pending())?)
    }
}

pub struct EventObject {
    pub handle: Handle,
    pub is_timed: bool,
    pub latest: Mutex<EventState>,
}

#[derive(Clone, Default)]
pub enum EventState {
    #[default]
    Never,
    Queued(StreamPoint, Arc<OnceLock<Instant>>),
    Captured(CapturePosition),
}

impl EventObject {
    /// The point at which the event was last recorded, if it has been.
    pub fn mark(&self) -> Result<Option<StreamPoint>> {
        match &*self.latest.lock() {
            EventState::Never => Ok(None),
            EventState::Queued(mark, _) => Ok(Some(mark.clone())),
            EventState::Captured(position) => {
                Err(position.session.invalidate(Error::CapturedEvent))
            }
        }
    }
}

impl FromArguments for Arc<EventObject> {
    fn take(call: &mut Call) -> Result<Self> {
        call.process.events.get(call.argument()?)
    }
}

impl FromArguments for Arc<Stream> {
    fn take(call: &mut Call) -> Result<Self> {
        let handle = call.argument()?;
        call.stream(handle)
    }
}

impl Call<'_> {
    pub fn stream(&mut self, handle: Handle) -> Result<Arc<Stream>> {
        let streams = &self.process.all_streams;
        let default = if self.entry_point.is_per_thread {
            PER_THREAD
        } else {
            LEGACY
        };
        match if handle == 0 { default } else { handle } {
            LEGACY => Ok(Arc::clone(&streams.legacy)),
            PER_THREAD => Ok(Arc::clone(
                self.thread
                    .own_stream
                    .get_or_insert_with(|| streams.create(0, 0)),
            )),
            _ => self.process.streams.get(handle),
        }
    }

    /// Queues `operation`, or adds it to the graph that `stream` is capturing.
    pub fn submit(&self, stream: &Arc<Stream>, operation: StreamOperation) -> Result {
        if self.is_capturing(stream)? {
            return self.capture(stream, operation);
        }
        let origin = new_handle();
        if matches!(
            operation,
            StreamOperation::Kernel(_) | StreamOperation::Graph(_)
        ) {
            self.notify(NoticeKind::Launching { origin });
        }
        self.enqueue(stream, operation, origin)
    }

    /// The same behind a point in any stream. Gives the end of the work, unless that is done.
    pub fn submit_after(
        &self,
        earlier: Option<StreamPoint>,
        stream: &Arc<Stream>,
        operation: StreamOperation,
    ) -> Result<Option<StreamPoint>> {
        if self.is_capturing(stream)? {
            return self.capture(stream, operation).map(|()| earlier);
        }
        if let Some(point) = earlier.filter(|it| !Arc::ptr_eq(&it.stream, stream)) {
            let event = EventObject {
                handle: new_handle(),
                is_timed: false,
                latest: EventState::Queued(point, Arc::default()).into(),
            };
            self.submit(stream, StreamOperation::Await(event.into()))?;
        }
        self.submit(stream, operation).map(|()| stream.pending())
    }

    fn enqueue(&self, stream: &Arc<Stream>, operation: StreamOperation, origin: Origin) -> Result {
        let mut after = self.process.all_streams.pending_before(stream);
        let mut recorded = None;
        match &operation {
            StreamOperation::Graph(steps) => {
                let pools = self.process.allocations.sub_allocations();
                let replayed = |step: &StreamOperation| match step {
                    StreamOperation::Kernel(launch) if !pools.is_empty() => {
                        StreamOperation::Kernel(launch.replayed(&pools).into())
                    }
                    other => other.clone(),
                };
                return steps
                    .iter()
                    .try_for_each(|step| self.enqueue(stream, replayed(step), origin));
            }
            StreamOperation::Kernel(launch) => {
                self.process
                    .executor
                    .accounting
                    .note_queued(&launch.function.kernel);
                self.has_queued_kernel.set(true);
            }
            StreamOperation::Await(event) => after.extend(event.mark()?),
            StreamOperation::Record(event) => recorded = Some((Arc::clone(event), Arc::default())),
            StreamOperation::Host(_) | StreamOperation::Callback { .. } => {
                self.start_host_thread()?
            }
            _ => {}
        }
        let stamp = recorded.as_ref().map(|(_, stamp)| Arc::clone(stamp));
        let mark = self.push(
            stream,
            Task {
                after,
                operation,
                origin,
                stamp,
            },
        )?;
        if let Some((event, stamp)) = recorded {
            *event.latest.lock() = EventState::Queued(mark, stamp);
        }
        Ok(())
    }

    fn push(&self, stream: &Arc<Stream>, task: Task) -> Result<StreamPoint> {
        while let Some(room) = stream.backlog() {
            self.process.all_streams.wait_as(self.link.tid(), &room);
        }
        stream.push(&self.process.executor, task)
    }

    /// Queues `operation` behind all the work so far, and holds up none that comes later.
    pub fn after_pending_work(&self, operation: StreamOperation) -> Result {
        if matches!(operation, StreamOperation::Host(_)) {
            self.start_host_thread()?;
        }
        let streams = &self.process.all_streams;
        let task = Task {
            after: streams.pending(),
            operation,
            origin: 0,
            stamp: None,
        };
        self.push(&streams.housekeeping, task).map(drop)
    }

    fn start_host_thread(&self) -> Result {
        let mut is_started = self.process.executor.has_host_thread.lock();
        if !*is_started {
            self.link.ask(ShimCommand::StartThread {
                function: self.own_stub(RUN_HOST_FUNCTIONS)?,
            })?;
            *is_started = true;
        }
        Ok(())
    }

    /// Waits for `marks`, then passes on what kernels have printed and any fault.
    pub fn wait(&self, marks: &[StreamPoint]) -> Result {
        marks
            .iter()
            .for_each(|mark| self.process.all_streams.wait_as(self.link.tid(), mark));
        self.flush_output()?;
        self.process.executor.report_fault()
    }

    pub fn query(&self, marks: &[StreamPoint]) -> Result {
        require(marks.iter().all(StreamPoint::is_reached), Error::NotReady)?;
        self.wait(&[])
    }

    /// What a call that waits for `stream` waits for.
    pub fn work_of(&self, stream: &Stream) -> Result<Vec<StreamPoint>> {
        self.forbid_capture(stream)?;
        Ok(self.process.all_streams.pending_before(stream))
    }

    pub fn synchronize_device(&self) -> Result {
        self.wait(&self.process.all_streams.pending())
    }

    pub fn flush_output(&self) -> Result {
        let output = self.process.emulator().take_output();
        self.link.print(&output.stdout, false)?;
        self.link.print(&output.stderr, true)
    }
}
