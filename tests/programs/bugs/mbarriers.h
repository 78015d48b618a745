// mbarriers and bulk copies, in PTX.
#pragma once

using Mbarrier = unsigned long long;

#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

#define INIT(barrier, count) PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;", SHARED(barrier), "r"(count))
#define ARRIVE(barrier, order) PTX("mbarrier.arrive." order ".cta.shared.b64 _, [%0];", SHARED(barrier))
#define WAIT(barrier, parity) \
    PTX("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }", SHARED(barrier), "r"(parity))
#define LOAD(tile, from, barrier)                                                                       \
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 256;"                                            \
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];", \
        SHARED(tile), "l"(from), SHARED(barrier))
#define STORE(to, tile) \
    PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;", "l"(to), SHARED(tile))
