//! Barriers, fences, and the instructions by which the lanes of a warp exchange values.

use super::atomic::Reduction;
use super::lowering::{Lowering, pair};
use super::modifiers::Ty;
use super::{Decoded, Lowered, maps, unsupported};
use crate::execute::{Context, Flow, Slot, Value};
use crate::program::{Barrier, Collective, Exchange};
use crate::vector::{Row, each_lane, lanes_where, widely};
use std::sync::atomic::Ordering;
use target::{LaneMask, WARP_SIZE};

impl Lowering<'_> {
    pub fn collective(
        &mut self,
        members: Slot,
        input: Option<Value>,
        finish: impl Fn(&mut Context, LaneMask, &Exchange) + Send + Sync + 'static,
    ) -> Lowered {
        self.sites.collectives.push(Collective { members, input, finish: Box::new(finish) });
        Ok(maps::flow(Flow::Collective(self.sites.collectives.len() as u32 - 1)))
    }

    /// The mask in operand `index`. The old forms without `.sync` have none, and take whichever lanes are active.
    fn members(&mut self, index: usize) -> Decoded<Slot> {
        if self.modifiers.take("sync") {
            return self.source_at(index, Ty::U32);
        }
        let slot = self.temporary(1);
        self.before.push(write_active_lanes(slot));
        Ok(slot)
    }

    /// A collective whose results, `d|p`, are a function of the lane and of the lanes that its mask names.
    fn exchange(
        &mut self,
        (ty, members, input): (Ty, Slot, Option<Value>),
        compute: impl Fn(&Exchange, usize, LaneMask) -> (u64, bool) + Send + Sync + 'static,
    ) -> Lowered {
        let (result, truth) = pair(self.operand(0)?);
        let (result, truth) = (self.result(result, ty)?, self.flag_target(truth)?);
        self.collective(members, input, move |context, lanes, exchange| {
            let (mut results, mut truths) = ([0; WARP_SIZE], 0);
            for lane in each_lane(lanes) {
                let (value, holds) = compute(exchange, lane, exchange.members.0[lane] & exchange.lanes);
                results[lane] = value;
                truths |= u32::from(holds) << lane;
            }
            context.registers.set_all(result, lanes, &results);
            context.registers.set_flag(truth, lanes, truths);
        })
    }
}

pub fn barrier(l: &mut Lowering) -> Lowered {
    if l.modifiers.take("warp") {
        let members = l.members(0)?;
        return l.collective(members, None, |_, _, _| {});
    }
    if l.modifiers.0.contains(&"cluster") {
        return unsupported("the emulator does not have clusters");
    }
    l.modifiers.0.retain(|name| !["cta", "aligned"].contains(name));
    let kind = l.modifiers.require(&["sync", "arrive", "red"])?;
    let (mut operands, mut reduction) = (l.operands, None);
    if let ("red", [result, rest @ .., vote]) = (kind, operands) {
        let reduce: fn(u32, u32) -> u64 = match l.modifiers.require(&["popc", "and", "or"])? {
            "popc" => |yes, _| yes.into(),
            "and" => |_, no| (no == 0).into(),
            _ => |yes, _| (yes != 0).into(),
        };
        let ty = l.modifiers.ty()?;
        (operands, reduction) = (rest, Some((l.flag(vote)?, l.result(result, ty)?, reduce)));
    }
    let mut slots = operands.iter().map(|operand| l.source(operand, Ty::U32));
    let (Some(number), threads) = (slots.next().transpose()?, slots.next().transpose()?) else {
        return unsupported("it names no barrier");
    };
    l.sites.barriers.push(Barrier { number, threads, waits: kind != "arrive", reduction });
    Ok(maps::flow(Flow::Barrier(l.sites.barriers.len() as u32 - 1)))
}

pub fn fence(l: &mut Lowering) -> Lowered {
    l.modifiers.0.clear();
    Ok(Box::new(|_, _| {
        std::sync::atomic::fence(Ordering::SeqCst);
        Flow::Next
    }))
}

fn write_active_lanes(target: Slot) -> crate::execute::Action {
    Box::new(move |context, lanes| {
        context.registers.set_row(target, lanes, &Row::splat(lanes));
        Flow::Next
    })
}

pub fn active_mask(l: &mut Lowering) -> Lowered {
    let ty = l.modifiers.ty()?;
    Ok(write_active_lanes(l.target(l.operand(0)?, ty)?))
}

pub fn shuffle(l: &mut Lowering) -> Lowered {
    let mode = l.modifiers.require(&["up", "down", "bfly", "idx"])?;
    let [goes_up, goes_down, is_butterfly] = ["up", "down", "bfly"].map(|name| mode == name);
    let (ty, members) = (l.modifiers.ty()?, l.members(4)?);
    let (input, operand, control) = (l.source_at(1, ty)?, l.source_at(2, Ty::U32)?, l.source_at(3, Ty::U32)?);
    let (result, truth) = pair(l.operand(0)?);
    let (result, truth) = (l.target(result, ty)?, l.flag_target(truth)?);
    l.collective(members, Some(Value::Narrow(input)), move |context, lanes, exchange| {
        widely(
            #[inline(always)]
            || {
                let (operand, control) = (context.registers.row(operand), context.registers.row(control));
                // Each lane's source, which is past the warp if it is out of range.
                let sources = Row::from_fn(
                    #[inline(always)]
                    |lane| {
                        let (own, operand) = (lane as i32, (operand.0[lane] & 31) as i32);
                        let (segment, clamp) = ((control.0[lane] >> 8 & 31) as i32, (control.0[lane] & 31) as i32);
                        let bound = own & segment | clamp & !segment;
                        let source = match () {
                            _ if goes_up => own - operand,
                            _ if goes_down => own + operand,
                            _ if is_butterfly => own ^ operand,
                            _ => own & segment | operand & !segment,
                        };
                        let is_valid = if goes_up { source >= bound } else { source <= bound };
                        if is_valid { source as u32 } else { (lane + WARP_SIZE) as u32 }
                    },
                );
                let (in_range, sources) = (lanes_where(|lane| sources.0[lane] < WARP_SIZE as u32), sources.opaque());
                let values = Row::from_fn(|lane| exchange.inputs[sources.0[lane] as usize % WARP_SIZE] as u32);
                context.registers.set_row(result, lanes, &values);
                context.registers.set_flag(truth, lanes, in_range);
            },
        )
    })
}

pub fn vote(l: &mut Lowering) -> Lowered {
    let count: fn(LaneMask, LaneMask) -> u64 = match l.modifiers.require(&["all", "any", "uni", "ballot"])? {
        "all" => |yes, voters| (yes == voters).into(),
        "any" => |yes, _| (yes != 0).into(),
        "uni" => |yes, voters| (yes == 0 || yes == voters).into(),
        _ => |yes, _| yes.into(),
    };
    let (ty, members, input) = (l.modifiers.ty()?, l.members(2)?, l.value_at(1, Ty::PRED)?);
    let result = l.result(l.operand(0)?, ty)?;
    l.collective(members, Some(input), move |context, lanes, exchange| {
        let yes = lanes_where(|lane| exchange.inputs[lane] != 0);
        let count = |members: LaneMask| count(yes & members & exchange.lanes, members & exchange.lanes);
        let counts = match exchange.members.uniform(lanes) {
            Some(members) => [count(members); WARP_SIZE],
            None => exchange.members.0.map(count),
        };
        context.registers.set_all(result, lanes, &counts);
    })
}

pub fn match_values(l: &mut Lowering) -> Lowered {
    let (needs_all, ty) = (l.modifiers.require(&["all", "any"])? == "all", l.modifiers.ty()?);
    let operands = (Ty::U32, l.members(2)?, Some(l.value_at(1, ty)?));
    l.exchange(operands, move |exchange, lane, peers| {
        let equal = peers & lanes_where(|other| exchange.inputs[other] == exchange.inputs[lane]);
        (if needs_all && equal != peers { 0 } else { equal.into() }, equal == peers)
    })
}

pub fn reduce(l: &mut Lowering) -> Lowered {
    let reduction = Reduction::take(l)?;
    let operands = (Ty::U32, l.members(2)?, Some(l.value_at(1, Ty::U32)?));
    l.exchange(operands, move |exchange, _, peers| {
        let inputs = each_lane(peers).map(|lane| u128::from(exchange.inputs[lane]));
        (inputs.reduce(|all, next| reduction.apply(all, next, false)).unwrap_or(0) as u64, true)
    })
}

pub fn elect(l: &mut Lowering) -> Lowered {
    let members = l.members(1)?;
    l.exchange((Ty::U32, members, None), |_, lane, peers| {
        let leader = peers.trailing_zeros();
        (leader.into(), leader as usize == lane)
    })
}
