# Stops every thread at each tick.
handle SIGUSR1 nostop noprint
break tick
commands
silent
continue
end
run
