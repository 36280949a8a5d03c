//! Answers the host's requests, with a policy of any shape.

use embedded_storage::nor_flash::NorFlash;
use policy_runtime::internal::{
    Frame, LINK_VALUES, Model, Quad, Receiver, Reply, Request, Status, kernel_name,
};
use policy_runtime::{Sampler, UpdateError, Updater};

use crate::board::{self, Board};
use crate::runner::{Runner, prove};

unsafe extern "C" {
    static _scratch: u8;
    static _scratch_end: u8;
}

/// Serves the latest update of `built_in` for ever. A failure at boot is reported to every request.
pub fn serve(built_in: &'static [u8]) -> ! {
    let (mut board, mut flash) = board::start();
    let (start, end) = ((&raw const _scratch).addr(), (&raw const _scratch_end).addr());
    // SAFETY: the memory map sets this RAM aside, any bits are a quad, and this function never returns.
    let scratch =
        unsafe { core::slice::from_raw_parts_mut(start as *mut Quad, (end - start) / size_of::<Quad>()) };
    let (mut receiver, mut answered, mut reply) = (Receiver::default(), None, Frame::default());
    loop {
        let mut session = Session::boot(&mut flash, built_in, scratch);
        match &session {
            Ok(Session { runner: Runner { model, .. }, .. }) => {
                // The second line is the environment's set-up, whose arguments may be private.
                let id = model.env.lines().next().unwrap_or_default();
                defmt::info!("policy {=u32:08x} {=str}: self-test passed", model.crc, id);
            }
            Err(error) => defmt::error!("the policy is unusable: {}", error),
        }
        let mut restarts = false;
        while !restarts {
            let Some((sequence, request)) = receiver.push(board.read()) else { continue };
            // A repeated request means that the reply was lost, and must not be carried out twice.
            if answered.replace(sequence) != Some(sequence) || matches!(request, Request::Hello) {
                restarts = matches!(request, Request::Restart);
                let result = match &mut session {
                    Ok(session) => session.answer(&request, &mut board),
                    Err(error) => Err(error.clone()),
                };
                reply.set(sequence, &result.unwrap_or_else(Reply::Failed));
            }
            reply.bytes().iter().for_each(|&byte| board.write(byte));
        }
    }
}

/// From one boot to the next.
struct Session<'a, F> {
    runner: Runner<'a>,
    updater: Updater<F>,
}

impl<'a, F: NorFlash> Session<'a, F> {
    #[inline(never)]
    fn boot(flash: F, built_in: &'static [u8], scratch: &'a mut [Quad]) -> Result<Self, UpdateError> {
        let built_in = Model::load(built_in)?;
        prove(&built_in, scratch)?;
        // SAFETY: the board's slots are mapped and set aside, and the last session has been dropped.
        let (model, updater) = unsafe {
            Updater::boot_model(flash, board::SLOTS, built_in, &mut |model| prove(model, scratch))
        }?;
        Ok(Self { runner: Runner { model, memory: scratch, sampler: None, saturations: 0 }, updater })
    }

    #[inline(never)]
    fn answer<B: Board>(&mut self, request: &Request, board: &mut B) -> Result<Reply, UpdateError> {
        let Self { runner, updater } = self;
        match request {
            Request::Hello => {
                return Ok(Reply::Hello(Status {
                    crc: runner.model.crc,
                    is_on_trial: updater.is_on_trial(),
                    kernel: kernel_name().try_into().unwrap_or_default(),
                    counts_cycles: B::COUNTS_CYCLES,
                }));
            }
            Request::Act(observation) => {
                runner.act(observation)?;
                return action_reply(runner, 0);
            }
            Request::Decide { is_masked } => {
                runner.decide(*is_masked)?;
                return action_reply(runner, 0);
            }
            Request::Fetch(start) => return action_reply(runner, *start),
            Request::Bench(index) => {
                let [fixed, float] = runner.cost(*index, board)?;
                return Ok(Reply::Cost { fixed, float });
            }
            Request::Saturations => return Ok(Reply::Count(runner.saturations)),
            Request::Reset => runner.reset(),
            Request::Sample(seed) => runner.sampler = Some(Sampler::new(*seed)),
            Request::Observe(start, values) => runner.observe(*start, values)?,
            Request::ObserveBytes(start, bytes) => runner.observe(*start, bytes)?,
            Request::Allow(start, bits) => runner.allow(*start, bits)?,
            Request::Erase => while !updater.erase_next()? {},
            Request::Write(part) => updater.write(part)?,
            // This image trusts whoever holds its serial line. A product would check a signature here.
            Request::Finish => updater.finish_model(|_| true, &mut |model| prove(model, runner.memory))?,
            Request::Confirm => updater.confirm()?,
            Request::Restart => {}
        }
        Ok(Reply::Done)
    }
}

/// Out of line, so that its copies of the reply are off a small stack while the policy runs.
#[inline(never)]
fn action_reply(runner: &mut Runner, start: u32) -> Result<Reply, UpdateError> {
    Ok(Reply::Action(runner.action()?.iter().skip(start as usize).take(LINK_VALUES).copied().collect()))
}
