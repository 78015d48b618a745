//! What drivers before CUDA 12.5 need several calls for, or an earlier form of a call.

use super::driver::ApiArgument::{Out, Word};
use super::driver::ApiFunction;
use super::layouts::{BulkState, FieldReader};
use super::{ApiStatus, MAX_CALL_DEPTH, Result, TypedApi, of_lane, of_warp, word};
use target::LaneId;

/// Gives the answer of `older` where the driver lacks the newer call.
pub fn or_older<T>(newer: Result<T>, older: impl FnOnce() -> Result<T>) -> Result<T> {
    match newer {
        Err(ApiStatus::NOT_SUPPORTED) => older(),
        answer => answer,
    }
}

impl TypedApi {
    pub(super) fn state_by_warps(&self, device: u32) -> Result<BulkState> {
        let sms = self.sms(device)?;
        let words = sms.div_ceil(u64::BITS);
        let arguments = [word(device), Out(8 * words as usize), word(words)];
        let [faulted] = self.ask(ApiFunction::ReadDeviceExceptionState, &arguments)?;
        let has_fault = |&sm: &u32| FieldReader(&faulted).has_bit(sm);
        let mut state = BulkState {
            warps: Vec::new(),
            faulted_sms: (0..sms).filter(has_fault).collect(),
        };
        for sm in 0..sms {
            let valid: Vec<_> = self.valid_warps(device, sm)?.collect();
            if valid.is_empty() {
                continue;
            }
            let arguments = [word(device), word(sm), Out(8)];
            let [broken] = self.ask(ApiFunction::ReadBrokenWarps, &arguments)?;
            for id in valid {
                if let Some(mut warp) = self.warp_state(id)? {
                    warp.is_broken = FieldReader(&broken).has_bit(id.warp);
                    state.warps.push(warp);
                }
            }
        }
        Ok(state)
    }

    pub(super) fn step_warp_without_hint(&self, lane: LaneId) -> Result<()> {
        let arguments = of_warp(lane.warp, [Word(1), Out(8)]);
        self.act(ApiFunction::SingleStepWarp65, &arguments)
    }

    pub(super) fn return_addresses_by_level(&self, lane: LaneId) -> Result<Vec<u64>> {
        let depth = self.ask_number(ApiFunction::ReadCallDepth, &of_lane(lane, [Out(4)]))?;
        let address_at = |level: u32| {
            let arguments = of_lane(lane, [word(level), Out(8)]);
            let [address] = self.ask(ApiFunction::ReadVirtualReturnAddress, &arguments)?;
            FieldReader(&address).u64()
        };
        (0..depth).take(MAX_CALL_DEPTH).map(address_at).collect()
    }
}
