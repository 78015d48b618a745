//! Failed calls, which the driver announces by calling a function that does nothing.

use crate::call::HookedCall;
use crate::{driver, recorder};
use backend::{CallEvent, HookContext, NativeFrame, Object, StackTop};
use cuda_api::{Error, Function, Role};

pub const REPORT_FAILURE: &str = "cudbgReportDriverApiError";
const MAX_NAME_LENGTH: usize = 256;

/// The failure that a call of [`REPORT_FAILURE`] announces, if it is one that the program sees.
pub fn announced(context: &HookContext, report: HookedCall) -> Option<CallEvent> {
    let function = reported_text(context, "cudbgReportedDriverApiErrorFuncNameAddr")?;
    let error = reported_text(context, "cudbgReportedDriverApiErrorNameAddr")?;
    // One failure is announced by each layer that it passes through. Only the call that the program
    // made counts.
    let frames = context.unwind(StackTop::live(report.tid, report.registers));
    let frames: Vec<_> = frames.take(driver::MAX_NESTING).collect();
    // The recorder learns what kind a handle is, and where its parameters end, from failures.
    let is_recorders = |frame: &NativeFrame| {
        let object = context.object_at(frame.code_address);
        object.is_some_and(Object::is_shim)
    };
    if recorder::QUERIES.contains(&&*function) && frames.iter().any(is_recorders) {
        return None;
    }
    let outermost = frames
        .into_iter()
        .filter_map(|frame| Some(frame.image?.symbol_at(frame.code_address)?.name))
        .filter_map(|name| Function::find(&name))
        .filter(|function| function.is_public() || function.role == Role::GetKernelByHostStub)
        .last();
    let failed = Function::find(&function).filter(|function| function.can_fail())?;
    let call = failed.documented_name();
    let is_inner = outermost.is_some_and(|outermost| outermost.documented_name() != call);
    // "Not ready" answers a query about work that is still running.
    if is_inner || Error::NotReady.is_called(&error) {
        return None;
    }
    Some(CallEvent::Failed {
        site: report.site(context),
        call: call.into(),
        error,
    })
}

/// The string that one of the driver's variables points to.
fn reported_text(context: &HookContext, variable: &str) -> Option<String> {
    let address = context.read_word(driver::symbol(context, variable)?)?;
    context
        .read_text(address, MAX_NAME_LENGTH)
        .filter(|text| !text.is_empty())
}
