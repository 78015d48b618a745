//! What simtdbg lacks, and why.

/// Names, and the reason that they share. `=VALUE` after a setting gives the value that is always
/// in force, with `|` between its spellings.
pub const GROUPS: &[(&str, &str)] = &[
    (
        "cuda cluster, cuda clusterDim, info cuda clusters, $clusterid, $nclusterid, \
         $cluster_ctaid, $cluster_nctaid, $cluster_ctarank, $cluster_nctarank, \
         $is_explicit_cluster",
        "Thread block clusters are not shown. Focus their blocks with \"cuda block\".",
    ),
    (
        "info cuda barriers, info cuda contexts, info cuda managed, info cuda line, \
         info cuda launch trace, info cuda launch children",
        "These tables are not built. The nearest are those of \"info cuda lanes\", \"info cuda \
         allocations\" and \"info cuda kernels\".",
    ),
    (
        "set cuda kernel_events=none, set cuda kernel_events_depth=1, set cuda context_events=off",
        "Launches and contexts are not announced. Use \"catch cuda launch\" or \"simtdbg trace\".",
    ),
    (
        "set cuda driver_logs=off, set cuda driver_log_level",
        "The driver's log is not read. Failed calls are reported without it.",
    ),
    (
        "set cuda printf_flushing=off",
        "A kernel's output appears when CUDA flushes it.",
    ),
    (
        "set cuda thread_selection=logical, set cuda notify",
        "A stop goes to the thread in focus, or else to the lowest block and thread.",
    ),
    (
        "set cuda ptx_cache=on, set cuda value_extrapolation=off",
        "A value is shown where it is certain, and is never guessed.",
    ),
    (
        "set cuda single_stepping_optimizations=on, set cuda step_divergent_lanes=on, \
         set cuda software_preemption=off, set cuda device_resume_on_cpu_dynamic_function_call=off",
        "There is one way to step a warp, and devices stay suspended during a call.",
    ),
    (
        "set cuda disassemble_from=elf_image, set cuda disassemble_per=function",
        "Device code is always disassembled from its module.",
    ),
    (
        "set cuda memcheck=off",
        "Use \"set cuda check\" or \"simtdbg check\".",
    ),
    (
        "$aggr_smem_size, $dynamic_smem_size, $total_smem_size, $cuda_shared_memory_size, \
         $cuda_num_registers_allocated, $cuda_num_uregisters, $_cuda_const_bank",
        "A launch's shared memory sizes, register counts and constant banks are not read.",
    ),
    (
        "$cuda_present_block_idxs, $cuda_present_kernel_ids, $nkernelid, \
         $cuda_latest_launched_kernel_id, $cuda_num_total_kernels, \
         $cuda_api_failure_func_name, $cuda_api_failure_return_code",
        "Use \"backtrace\", \"info cuda blocks\", \"info cuda kernels\" or \"catch cuda error\".",
    ),
    (
        "info probes, $_probe_argc, $_probe_arg0, $_probe_arg1, $_probe_arg2, $_probe_arg3, \
         $_probe_arg4, $_probe_arg5, $_probe_arg6, $_probe_arg7, $_probe_arg8, $_probe_arg9, \
         $_probe_arg10, $_probe_arg11",
        "Static probes are not read.",
    ),
    (
        "$_gdb_major, $_gdb_minor, $_gdb_maint_setting, $_gdb_maint_setting_str, mt, \
         set debug, set complaints=0, set trace-commands=off, set annotate=0",
        "They are about GDB's own workings. SIMTDBG_LOG shows ours.",
    ),
    (
        "$_gdb_setting, $_gdb_setting_str, $_shell",
        "An expression cannot reach settings or the shell. Use \"show\", \"with\" and \"shell\".",
    ),
    (
        "trace, ftrace, strace, actions, collect, passcount, tstart, tstop, tstatus, tfind, \
         tdump, tsave, tvariable, info tracepoints, save tracepoints, $_sdata",
        "There are no tracepoints. Use \"dprintf\" or \"simtdbg trace\".",
    ),
    (
        "target remote, target extended-remote, monitor, load, remote, disconnect, set remote, \
         set remotetimeout, set tcp",
        "simtdbg runs on the program's machine, and reads the files that the program has loaded.",
    ),
    (
        "record, rec, bookmark, goto-bookmark, checkpoint, restart, info checkpoints, \
         info record, set record, set exec-direction=forward",
        "Host code cannot go back. On the emulator, a kernel can with \"reverse-continue\".",
    ),
    (
        "add-inferior, clone-inferior, remove-inferiors, set follow-exec-mode=same, \
         set schedule-multiple=on, set displaced-stepping=auto|off",
        "There is one program, and all its processes stop and go together.",
    ),
    (
        "symbol-file, exec-file, add-symbol-file, remove-symbol-file, sharedlibrary, \
         nosharedlibrary, set auto-solib-add=on, set opaque-type-resolution=on, \
         set index-cache=off, set print symbol-loading=off|brief, set libthread-db-search-path",
        "Symbols are found and read when they are needed.",
    ),
    (
        "set stop-on-solib-events=0",
        "Use \"catch load\" and \"catch unload\".",
    ),
    (
        "hbreak, hb, thbreak, break-range, set can-use-hw-watchpoints=1, \
         set dprintf-style=gdb, set breakpoint always-inserted=on, $_hit_locno",
        "Use \"break\", \"ignore\", \"enable once\" and \"watch\".",
    ),
    (
        "set observer=off, set may-write-memory=on, set may-write-registers=on, \
         set may-insert-breakpoints=on, set may-interrupt=on, set write=off",
        "There is no read-only mode, and the program's file is never written.",
    ),
    (
        "starti, set step-mode=off, set exec-wrapper, path",
        "Use \"start\", \"stepi\" and \"set environment\".",
    ),
    (
        "set unwindonsignal=on, set unwind-on-signal=on, set unwind-on-terminating-exception=on, \
         set may-call-functions=on",
        "A call into the program is abandoned if it gets a signal.",
    ),
    (
        "set debuginfod urls, set debuginfod verbose",
        "Set DEBUGINFOD_URLS or DEBUGINFOD_VERBOSE before simtdbg starts.",
    ),
    (
        "set radix=10, set input-radix=10",
        "Use \"set output-radix\", and write other bases as C does.",
    ),
    (
        "set architecture=i386:x86-64|auto, set endian=little|auto, set osabi=auto|GNU/Linux, \
         set charset=UTF-8, set target-charset=UTF-8, \
         set target-wide-charset=UTF-32, set demangle-style=auto|gnu-v3, \
         set case-sensitive=auto|on, set overload-resolution=on, set multiple-symbols=all, \
         set check, catch exception, catch assert, catch handlers",
        "Programs are C, C++ or PTX on x86-64 Linux, with text in UTF-8.",
    ),
    (
        "guile, gu, guile-repl, python-interactive, pi, compile, explore, define-prefix",
        "Scripts are command files and Python, which has no prompt of its own.",
    ),
    (
        "macro define, macro undef, macro list, macro expand-once, info macros",
        "Only the program's own macros are known, one at a time.",
    ),
    (
        "interpreter-exec, interrupt",
        "The prompt runs only its own commands, and waits for each stop. Ctrl-C interrupts.",
    ),
    (
        "refresh, update, winheight, wh, winwidth, info win, tui new-layout, tui reg, \
         tui refresh, set tui",
        "The TUI has the layouts of \"layout\", and Ctrl-L draws it again.",
    ),
    (
        "set print symbol-filename=off, set print sevenbit-strings=off, \
         set print nibbles=off, set print characters=elements, set print raw-values=off, \
         set print raw-frame-arguments=off, set print entry-values=no, \
         set print frame-info=auto, set print type, set print max-symbolic-offset=unlimited|0, \
         set disassemble-next-line=off, set backtrace past-entry=off, set extended-prompt, \
         set max-completions=unlimited, set max-user-call-depth, set startup-quietly, \
         set logging debugredirect=off, set suppress-cli-notifications=off",
        "This part of the output has one form.",
    ),
    (
        "edit, set directories, py-bt-full, info vector, info float, info auxv, info files, \
         info target, info program, info os, info mem, info vtbl, info terminal, mem, \
         thread name, thread find, show values, show commands, show configuration",
        "It is not built. \"help\" lists the commands that are.",
    ),
];
