; The CPU's table of functions and its thread pool. It needs only libc and pthreads.
; `native.py` adds @pause for the processor at hand, and the type %Call. A name after a dollar sign
; is the number of a field of %Call, or a constant. All of those come from `abi.py`.

; Lies in the 64 bytes before a block's data.
; 0 the pointer that leads here, 1 next block, 2 capacity, 3 what malloc returned
%Block = type { ptr, ptr, i64, ptr }

; Bytes of a state that a run has replaced. A journal is a pointer to the latest of these.
; 0 the one before, 1 where the bytes were, 2 their count, 3 the bytes
%Saved = type { ptr, ptr, i64, [0 x i8] }

; One thread's run of a launch's tasks: 0 tasks left, 1 end of the run, 2 pool, 3 thread number,
; 4 the thread, or 0 if it did not start
%Share = type { i64, i64, ptr, i64, i64, [3 x i64] }

; A thread's scratch memory lies in this, where kernels find the fields before it too (abi.py).
; 0 the serial number of the launch that it last served, 1 the call, 2 the function that asks the
; call whether to stop, 3 the launch's arrivals, 4 @checkpoint, 5 fuel, 6 the memory
%Scratch = type { i64, ptr, ptr, [3 x i64], ptr, i64, [$SCRATCH_BYTES x i8] }

; Counters that threads contend for have a cache line each.
; 0 threads, 1 kernel, 2 arguments, 3 status, 4 the call and a serial number, 5 busy,
; 6 the process that has its threads, 7 launches, 8 whether it is closing, 9 unfinished tasks,
; 11 sleepers, 13 mutex, 14 condition variable, 15 shares
%Pool = type { i64, ptr, ptr, i64, { ptr, i64, [2 x i64] }, i64, [7 x i64], i64, [7 x i64], i64, [7 x i64],
               i64, [7 x i64], [16 x i64], [16 x i64], [0 x %Share] }

@stepwell_table = constant [13 x ptr] [ptr @arena, ptr @allocate, ptr @release, ptr @launch,
                                       ptr @fail, ptr @extend, ptr @draw, ptr @poll_in_loop,
                                       ptr null, ptr null, ptr null, ptr @update, ptr null]
@no_memory = private constant [42 x i8] c"the run's scratch memory is not available\00"

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare i32 @sched_yield()
declare i32 @getpid()
declare i32 @clock_gettime(i32, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

; Runs a host function. The blocks that are live after a success are its results, and belong to
; the caller. After a failure they are freed.
define i64 @stepwell_run(ptr %call, ptr %function, ptr %arguments, ptr %results) nounwind {
entry:
  %message = getelementptr %Call, ptr %call, i64 0, i32 $message
  call ptr @memset(ptr %message, i32 0, i64 16)
  %next.field = getelementptr %Call, ptr %call, i64 0, i32 $next_poll
  store i64 0, ptr %next.field
  %stopped.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped
  store i64 0, ptr %stopped.field
  %launch.field = getelementptr %Call, ptr %call, i64 0, i32 $launch
  store i64 -1, ptr %launch.field
  %in.loop.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped_in_loop
  store i64 0, ptr %in.loop.field
  %scratch.field = getelementptr %Call, ptr %call, i64 0, i32 $scratch
  %scratch = load ptr, ptr %scratch.field
  %ready = icmp ne ptr %scratch, null
  br i1 %ready, label %run, label %prepare
prepare:
  %fresh = call ptr @new_scratch(ptr @poll)
  store ptr %fresh, ptr %scratch.field
  %none.fresh = icmp eq ptr %fresh, null
  br i1 %none.fresh, label %refuse, label %run
refuse:
  store ptr @no_memory, ptr %message
  ret i64 1
run:
  %own = call i64 %function(ptr %call, ptr %arguments, ptr %results)
  call void @trim_arena(ptr %call)
  %stopped = load i64, ptr %stopped.field
  %status = or i64 %own, %stopped
  %blocks = getelementptr %Call, ptr %call, i64 0, i32 $blocks
  %first = load ptr, ptr %blocks
  store ptr null, ptr %blocks
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %next, label %done
next:
  %block = phi ptr [%first, %run], [%following, %drop]
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %drop
drop:
  %link = getelementptr %Block, ptr %block, i64 0, i32 1
  %following = load ptr, ptr %link
  %data = getelementptr i8, ptr %block, i64 64
  call void @stepwell_free_block(ptr %data)
  br label %next
done:
  ret i64 %status
}

define internal i64 @fail(ptr %call, ptr %message, ptr %values, i64 %count) nounwind {
  %message.field = getelementptr %Call, ptr %call, i64 0, i32 $message
  store ptr %message, ptr %message.field
  %count.field = getelementptr %Call, ptr %call, i64 0, i32 $value_count
  store i64 %count, ptr %count.field
  %values.field = getelementptr %Call, ptr %call, i64 0, i32 $values
  %bytes = mul i64 %count, 8
  call ptr @memcpy(ptr %values.field, ptr %values, i64 %bytes)
  ret i64 1
}

define internal i64 @draw(ptr %call, i64 %repeatable) nounwind {
  %draws.field = getelementptr %Call, ptr %call, i64 0, i32 $draws
  %draws = load ptr, ptr %draws.field
  %count = atomicrmw add ptr %draws, i64 1 monotonic
  %offset.field = getelementptr i64, ptr %draws, i64 1
  %offset = load i64, ptr %offset.field
  %random = icmp eq i64 %repeatable, 0
  %added = select i1 %random, i64 %offset, i64 0
  %number = add i64 %count, %added
  ret i64 %number
}

; Asks the call's own function whether to stop, if it has not been asked for a while.
define internal i64 @poll(ptr %call) nounwind {
entry:
  %time = alloca [2 x i64]
  %stopped.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped
  %interval.field = getelementptr %Call, ptr %call, i64 0, i32 $poll_interval
  %interval = load i64, ptr %interval.field
  %never = icmp eq i64 %interval, 0
  br i1 %never, label %done, label %look
look:
  call i32 @clock_gettime(i32 6, ptr %time)  ; CLOCK_MONOTONIC_COARSE
  %seconds = load i64, ptr %time
  %fraction.field = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction.field
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %next.field = getelementptr %Call, ptr %call, i64 0, i32 $next_poll
  %next = load i64, ptr %next.field
  %early = icmp slt i64 %now, %next
  br i1 %early, label %done, label %due
due:
  %later = add i64 %now, %interval
  store i64 %later, ptr %next.field
  %first = icmp eq i64 %next, 0
  br i1 %first, label %done, label %ask
ask:
  %poll.field = getelementptr %Call, ptr %call, i64 0, i32 $poll
  %poll = load ptr, ptr %poll.field
  %answer = call i64 %poll()
  atomicrmw or ptr %stopped.field, i64 %answer monotonic
  br label %done
done:
  %stopped = load atomic i64, ptr %stopped.field monotonic, align 8
  ret i64 %stopped
}

; What a loop of the host function calls for @poll.
define internal i64 @poll_in_loop(ptr %call) nounwind {
  %stopped = call i64 @poll(ptr %call)
  %in.loop.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped_in_loop
  store i64 %stopped, ptr %in.loop.field
  ret i64 %stopped
}

; What the pool's threads have for @poll, since only the call's own thread may ask its function.
define internal i64 @has_stopped(ptr %call) nounwind {
  %stopped.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped
  %stopped = load atomic i64, ptr %stopped.field monotonic, align 8
  ret i64 %stopped
}

; A long task calls this when it has used up its fuel, which lasts for about a millisecond.
; Returns whether the task must end.
define internal i64 @checkpoint(ptr %memory) nounwind {
  %scratch = getelementptr i8, ptr %memory, i64 -64
  %fuel.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 5
  store i64 4194304, ptr %fuel.field
  %call.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 1
  %call = load ptr, ptr %call.field
  %ask.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 2
  %ask = load ptr, ptr %ask.field
  %stopped = call i64 %ask(ptr %call)
  ret i64 %stopped
}

; Memory

; Aligned memory for `free`, in huge pages from 2 MiB on. Null if there is none.
define ptr @stepwell_pages(i64 %bytes) nounwind {
entry:
  %slot = alloca ptr
  %large = icmp uge i64 %bytes, 2097152
  %alignment = select i1 %large, i64 2097152, i64 64
  %some = or i64 %bytes, 1
  %error = call i32 @posix_memalign(ptr %slot, i64 %alignment, i64 %some)
  %ok = icmp eq i32 %error, 0
  br i1 %ok, label %allocated, label %refused
allocated:
  %memory = load ptr, ptr %slot
  br i1 %large, label %advise, label %done
advise:
  call i32 @madvise(ptr %memory, i64 %bytes, i32 14)  ; MADV_HUGEPAGE
  br label %done
done:
  ret ptr %memory
refused:
  ret ptr null
}

; In ordinary pages, since most kernels touch little or none of it.
define internal ptr @new_scratch(ptr %ask) nounwind {
entry:
  %slot = alloca ptr
  %end = getelementptr %Scratch, ptr null, i64 1
  %bytes = ptrtoint ptr %end to i64
  %error = call i32 @posix_memalign(ptr %slot, i64 64, i64 %bytes)
  %ok = icmp eq i32 %error, 0
  br i1 %ok, label %allocated, label %refused
allocated:
  %scratch = load ptr, ptr %slot
  call ptr @memset(ptr %scratch, i32 0, i64 64)
  %ask.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 2
  store ptr %ask, ptr %ask.field
  %checkpoint.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 4
  store ptr @checkpoint, ptr %checkpoint.field
  ret ptr %scratch
refused:
  ret ptr null
}

define void @stepwell_free_pages(ptr %memory) nounwind {
  call void @free(ptr %memory)
  ret void
}

define internal ptr @arena(ptr %call, i64 %bytes) nounwind {
entry:
  %arena.field = getelementptr %Call, ptr %call, i64 0, i32 $arena
  %size.field = getelementptr %Call, ptr %call, i64 0, i32 $arena_bytes
  %needed.field = getelementptr %Call, ptr %call, i64 0, i32 $arena_needed
  store i64 %bytes, ptr %needed.field
  %old = load ptr, ptr %arena.field
  %size = load i64, ptr %size.field
  %exists = icmp ne ptr %old, null
  %enough = icmp ule i64 %bytes, %size
  %fits = and i1 %exists, %enough
  br i1 %fits, label %keep, label %grow
keep:
  ret ptr %old
grow:
  call void @stepwell_free_arena(ptr %call)
  %new = call ptr @stepwell_pages(i64 %bytes)
  %none = icmp eq ptr %new, null
  %obtained = select i1 %none, i64 0, i64 %bytes
  store ptr %new, ptr %arena.field
  store i64 %obtained, ptr %size.field
  ret ptr %new
}

; Frees an arena that is over twice what the run has needed, and 8 MiB more. That happens at once
; the first time. While large runs keep coming back, it takes 16 small ones in a row.
define internal void @trim_arena(ptr %call) nounwind {
entry:
  %size.field = getelementptr %Call, ptr %call, i64 0, i32 $arena_bytes
  %size = load i64, ptr %size.field
  %needed.field = getelementptr %Call, ptr %call, i64 0, i32 $arena_needed
  %needed = load i64, ptr %needed.field
  store i64 0, ptr %needed.field
  %patience.field = getelementptr %Call, ptr %call, i64 0, i32 $patience
  %patience = load i64, ptr %patience.field
  %twice = mul i64 %needed, 2
  %ample = add i64 %twice, $SMALL_BYTES
  %oversized = icmp ugt i64 %size, %ample
  %patient = icmp sgt i64 %patience, 0
  br i1 %patient, label %wait, label %decide
wait:
  %large = icmp ugt i64 %size, $SMALL_BYTES
  %right.size = xor i1 %oversized, true
  %came.back = and i1 %large, %right.size
  %less = sub i64 %patience, 1
  %left = select i1 %came.back, i64 16, i64 %less
  store i64 %left, ptr %patience.field
  ret void
decide:
  br i1 %oversized, label %trim, label %done
trim:
  call void @stepwell_free_arena(ptr %call)
  store i64 16, ptr %patience.field
  br label %done
done:
  ret void
}

; Gives a large arena's pages back to the system first, since `free` may keep them.
define void @stepwell_free_arena(ptr %call) nounwind {
entry:
  %arena.field = getelementptr %Call, ptr %call, i64 0, i32 $arena
  %arena = load ptr, ptr %arena.field
  store ptr null, ptr %arena.field
  %size.field = getelementptr %Call, ptr %call, i64 0, i32 $arena_bytes
  %size = load i64, ptr %size.field
  store i64 0, ptr %size.field
  %whole.pages = and i64 %size, -2097152
  %large = icmp ne i64 %whole.pages, 0
  br i1 %large, label %discard, label %done
discard:
  call i32 @madvise(ptr %arena, i64 %whole.pages, i32 4)  ; MADV_DONTNEED
  br label %done
done:
  call void @free(ptr %arena)
  ret void
}

; A block that belongs to no call, or null. It is aligned by hand, since glibc's memalign fragments
; the heap when it is called for every run. Fresh memory comes far sooner in huge pages.
define ptr @stepwell_new_block(i64 %bytes) nounwind {
entry:
  %negative = icmp slt i64 %bytes, 0
  br i1 %negative, label %refused, label %ask
ask:
  %padded = add i64 %bytes, 128
  %raw = call ptr @malloc(i64 %padded)
  %none = icmp eq ptr %raw, null
  br i1 %none, label %refused, label %describe
describe:
  %past = getelementptr i8, ptr %raw, i64 63
  %block = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -64)
  %capacity = getelementptr %Block, ptr %block, i64 0, i32 2
  store i64 %bytes, ptr %capacity
  %raw.field = getelementptr %Block, ptr %block, i64 0, i32 3
  store ptr %raw, ptr %raw.field
  %data = getelementptr i8, ptr %block, i64 64
  %large = icmp ugt i64 %bytes, $SMALL_BYTES
  br i1 %large, label %advise, label %done
advise:
  %later = getelementptr i8, ptr %data, i64 2097151
  %page = call ptr @llvm.ptrmask.p0.i64(ptr %later, i64 -2097152)
  %rest = sub i64 %bytes, 2097152
  call i32 @madvise(ptr %page, i64 %rest, i32 14)  ; MADV_HUGEPAGE
  br label %done
done:
  ret ptr %data
refused:
  ret ptr null
}

define internal ptr @allocate(ptr %call, i64 %bytes) nounwind {
entry:
  %data = call ptr @stepwell_new_block(i64 %bytes)
  %none = icmp eq ptr %data, null
  br i1 %none, label %done, label %link
link:
  %block = getelementptr i8, ptr %data, i64 -64
  %head = getelementptr %Call, ptr %call, i64 0, i32 $blocks
  %next = load ptr, ptr %head
  store ptr %head, ptr %block
  %next.field = getelementptr %Block, ptr %block, i64 0, i32 1
  store ptr %next, ptr %next.field
  store ptr %block, ptr %head
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %relink
relink:
  store ptr %next.field, ptr %next
  br label %done
done:
  ret ptr %data
}

define internal i64 @release(ptr %call, ptr %data) nounwind {
entry:
  %block = getelementptr i8, ptr %data, i64 -64
  %from = load ptr, ptr %block
  %next.field = getelementptr %Block, ptr %block, i64 0, i32 1
  %next = load ptr, ptr %next.field
  store ptr %next, ptr %from
  call void @stepwell_free_block(ptr %data)
  %last = icmp eq ptr %next, null
  br i1 %last, label %done, label %relink
relink:
  store ptr %from, ptr %next
  br label %done
done:
  ret i64 0
}

define internal ptr @extend(ptr %call, ptr %data, i64 %bytes) nounwind {
entry:
  %block = getelementptr i8, ptr %data, i64 -64
  %capacity.field = getelementptr %Block, ptr %block, i64 0, i32 2
  %capacity = load i64, ptr %capacity.field
  %fits = icmp ule i64 %bytes, %capacity
  br i1 %fits, label %keep, label %grow
keep:
  ret ptr %data
grow:
  %doubled = shl i64 %capacity, 1
  %wanted = call i64 @llvm.umax.i64(i64 %bytes, i64 %doubled)
  %new = call ptr @allocate(ptr %call, i64 %wanted)
  %none = icmp eq ptr %new, null
  br i1 %none, label %done, label %move
move:
  call ptr @memcpy(ptr %new, ptr %data, i64 %capacity)
  call i64 @release(ptr %call, ptr %data)
  br label %done
done:
  ret ptr %new
}

define void @stepwell_free_block(ptr %data) nounwind {
  %block = getelementptr i8, ptr %data, i64 -64
  %raw.field = getelementptr %Block, ptr %block, i64 0, i32 3
  %raw = load ptr, ptr %raw.field
  call void @free(ptr %raw)
  ret void
}

; Copies a block's bytes out, and frees it.
define void @stepwell_empty_block(ptr %data, ptr %destination, i64 %bytes) nounwind {
  call ptr @memcpy(ptr %destination, ptr %data, i64 %bytes)
  call void @stepwell_free_block(ptr %data)
  ret void
}

; States
;
; A state's block belongs to its stream, and outlives a run that fails. Such a run has written only
; past the state's end, into a larger copy, or over bytes that are in the journal.

define internal ptr @update(ptr %call, ptr %data, i64 %held, i64 %first, i64 %end, i64 %bytes)
    nounwind {
entry:
  %block = getelementptr i8, ptr %data, i64 -64
  %capacity.field = getelementptr %Block, ptr %block, i64 0, i32 2
  %capacity = load i64, ptr %capacity.field
  %fits = icmp ule i64 %bytes, %capacity
  br i1 %fits, label %look, label %grow
grow:
  %doubled = shl i64 %capacity, 1
  %wanted = call i64 @llvm.umax.i64(i64 %bytes, i64 %doubled)
  %new = call ptr @allocate(ptr %call, i64 %wanted)
  %no.block = icmp eq ptr %new, null
  br i1 %no.block, label %refused, label %move
move:
  call ptr @memcpy(ptr %new, ptr %data, i64 %held)
  ret ptr %new
look:
  %journal.field = getelementptr %Call, ptr %call, i64 0, i32 $journal
  %journal = load ptr, ptr %journal.field
  %is.kept = icmp ne ptr %journal, null
  %last = call i64 @llvm.smin.i64(i64 %end, i64 %held)
  %count = sub i64 %last, %first
  %replaces = icmp sgt i64 %count, 0
  %must.save = and i1 %is.kept, %replaces
  br i1 %must.save, label %ask, label %done
ask:
  %needed = add i64 %count, 24
  %saved = call ptr @malloc(i64 %needed)
  %no.room = icmp eq ptr %saved, null
  br i1 %no.room, label %refused, label %save
save:
  %earlier = load ptr, ptr %journal
  store ptr %earlier, ptr %saved
  %place = getelementptr i8, ptr %data, i64 %first
  %place.field = getelementptr %Saved, ptr %saved, i64 0, i32 1
  store ptr %place, ptr %place.field
  %count.field = getelementptr %Saved, ptr %saved, i64 0, i32 2
  store i64 %count, ptr %count.field
  %copy = getelementptr %Saved, ptr %saved, i64 0, i32 3
  call ptr @memcpy(ptr %copy, ptr %place, i64 %count)
  store ptr %saved, ptr %journal
  br label %done
done:
  ret ptr %data
refused:
  ret ptr null
}

; Empties a journal. If it `undoes`, the saved bytes go back to where they were.
define void @stepwell_clear_journal(ptr %journal, i64 %undoes) nounwind {
entry:
  %restores = icmp ne i64 %undoes, 0
  br label %next
next:
  %saved = load ptr, ptr %journal
  %empty = icmp eq ptr %saved, null
  br i1 %empty, label %done, label %decide
decide:
  br i1 %restores, label %restore, label %drop
restore:
  %place.field = getelementptr %Saved, ptr %saved, i64 0, i32 1
  %place = load ptr, ptr %place.field
  %count.field = getelementptr %Saved, ptr %saved, i64 0, i32 2
  %count = load i64, ptr %count.field
  %copy = getelementptr %Saved, ptr %saved, i64 0, i32 3
  call ptr @memcpy(ptr %place, ptr %copy, i64 %count)
  br label %drop
drop:
  %earlier = load ptr, ptr %saved
  store ptr %earlier, ptr %journal
  call void @free(ptr %saved)
  br label %next
done:
  ret void
}

; Threads
;
; Each thread first claims the tasks of its own share, in order, which keeps neighbouring tasks and
; their data on one core. Then it claims from the other shares. A launch waits for tasks and never
; for threads, so a thread that is asleep or descheduled delays nothing.

; Null if there is no memory for it.
define ptr @stepwell_new_pool(i64 %threads) nounwind {
entry:
  %thread = alloca ptr
  %end = getelementptr %Pool, ptr null, i64 0, i32 15, i64 %threads
  %bytes = ptrtoint ptr %end to i64
  %pool = call ptr @stepwell_pages(i64 %bytes)
  %none = icmp eq ptr %pool, null
  br i1 %none, label %done, label %prepare
prepare:
  call ptr @memset(ptr %pool, i32 0, i64 %bytes)
  store i64 %threads, ptr %pool
  %process = call i32 @getpid()
  %process.field = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store i32 %process, ptr %process.field
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wakeup = getelementptr %Pool, ptr %pool, i64 0, i32 14
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %wakeup, ptr null)
  br label %next
next:
  %number = phi i64 [1, %prepare], [%following, %start]
  %more = icmp slt i64 %number, %threads
  br i1 %more, label %start, label %done
start:
  %share = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %number
  %pool.field = getelementptr %Share, ptr %share, i64 0, i32 2
  store ptr %pool, ptr %pool.field
  %number.field = getelementptr %Share, ptr %share, i64 0, i32 3
  store i64 %number, ptr %number.field
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @worker, ptr %share)
  %started = icmp eq i32 %error, 0
  %handle = load i64, ptr %thread
  %kept = select i1 %started, i64 %handle, i64 0
  %thread.field = getelementptr %Share, ptr %share, i64 0, i32 4
  store i64 %kept, ptr %thread.field
  %following = add i64 %number, 1
  br label %next
done:
  ret ptr %pool
}

; Returns false in a forked child, which has none of the threads, and in which one of them may have
; left the mutex locked.
define internal i1 @wake_threads(ptr %pool) nounwind {
entry:
  %process.field = getelementptr %Pool, ptr %pool, i64 0, i32 6
  %owner = load i32, ptr %process.field
  %process = call i32 @getpid()
  %ours = icmp eq i32 %process, %owner
  br i1 %ours, label %wake, label %done
wake:
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wakeup = getelementptr %Pool, ptr %pool, i64 0, i32 14
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %wakeup)
  br label %done
done:
  ret i1 %ours
}

; Ends the threads of a pool that no call is using.
define void @stepwell_free_pool(ptr %pool) nounwind {
entry:
  %threads = load i64, ptr %pool
  %closing = getelementptr %Pool, ptr %pool, i64 0, i32 8
  store atomic i64 1, ptr %closing seq_cst, align 8
  %launches = getelementptr %Pool, ptr %pool, i64 0, i32 7
  atomicrmw add ptr %launches, i64 1 seq_cst
  %has.threads = call i1 @wake_threads(ptr %pool)
  br i1 %has.threads, label %next, label %done
next:
  %number = phi i64 [1, %entry], [%following, %look], [%following, %join]
  %more = icmp slt i64 %number, %threads
  br i1 %more, label %look, label %done
look:
  %following = add i64 %number, 1
  %thread.field = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %number, i32 4
  %thread = load i64, ptr %thread.field
  %started = icmp ne i64 %thread, 0
  br i1 %started, label %join, label %next
join:
  call i32 @pthread_join(i64 %thread, ptr null)
  br label %next
done:
  call void @free(ptr %pool)
  ret void
}

; Runs on the calling thread alone if there is one task, no pool, or another call has the pool.
define internal i64 @launch(ptr %call, ptr %kernel, ptr %arguments, i64 %tasks, i64 %number) nounwind {
entry:
  %stopped.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped
  %stopped = load i64, ptr %stopped.field
  %over = icmp ne i64 %stopped, 0
  br i1 %over, label %skip, label %begin
skip:
  ret i64 0
begin:
  %launch.field = getelementptr %Call, ptr %call, i64 0, i32 $launch
  store i64 %number, ptr %launch.field
  %scratch.field = getelementptr %Call, ptr %call, i64 0, i32 $scratch
  %scratch = load ptr, ptr %scratch.field
  %memory = getelementptr %Scratch, ptr %scratch, i64 0, i32 6
  store i64 0, ptr %memory
  %arrivals = getelementptr %Scratch, ptr %scratch, i64 0, i32 3
  store i64 0, ptr %arrivals
  %served.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 1
  store ptr %call, ptr %served.field
  %pool.field = getelementptr %Call, ptr %call, i64 0, i32 $pool
  %pool = load ptr, ptr %pool.field
  %pooled = icmp ne ptr %pool, null
  %several = icmp sgt i64 %tasks, 1
  %worthwhile = and i1 %pooled, %several
  br i1 %worthwhile, label %acquire, label %alone
acquire:
  %busy = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %was = atomicrmw xchg ptr %busy, i64 1 acquire
  %ours = icmp eq i64 %was, 0
  br i1 %ours, label %together, label %alone
together:
  %shared = call i64 @launch_together(ptr %call, ptr %pool, ptr %kernel, ptr %arguments, i64 %tasks)
  store atomic i64 0, ptr %busy release, align 8
  ret i64 %shared
alone:
  %task = phi i64 [0, %begin], [0, %acquire], [%following, %run]
  %status = phi i64 [0, %begin], [0, %acquire], [%worst, %run]
  %more = icmp slt i64 %task, %tasks
  br i1 %more, label %run, label %done
run:
  %own = call i64 %kernel(ptr %arguments, i64 %task, ptr %memory)
  %worst = call i64 @llvm.smax.i64(i64 %status, i64 %own)
  %following = add i64 %task, 1
  %stop = call i64 @poll(ptr %call)
  %goes.on = icmp eq i64 %stop, 0
  br i1 %goes.on, label %alone, label %skip
done:
  ret i64 %status
}

define internal i64 @launch_together(ptr %call, ptr %pool, ptr %kernel, ptr %arguments, i64 %tasks)
    nounwind {
entry:
  %threads = load i64, ptr %pool
  %call.field = getelementptr %Pool, ptr %pool, i64 0, i32 4, i32 0
  store ptr %call, ptr %call.field
  %serial.field = getelementptr %Pool, ptr %pool, i64 0, i32 4, i32 1
  %last = load i64, ptr %serial.field
  %serial = add i64 %last, 1
  store i64 %serial, ptr %serial.field
  %kernel.field = getelementptr %Pool, ptr %pool, i64 0, i32 1
  store ptr %kernel, ptr %kernel.field
  %arguments.field = getelementptr %Pool, ptr %pool, i64 0, i32 2
  store ptr %arguments, ptr %arguments.field
  %status = getelementptr %Pool, ptr %pool, i64 0, i32 3
  store i64 0, ptr %status
  %unfinished = getelementptr %Pool, ptr %pool, i64 0, i32 9
  store atomic i64 %tasks, ptr %unfinished monotonic, align 8
  br label %deal
deal:
  %number = phi i64 [0, %entry], [%following, %deal]
  %begin = phi i64 [0, %entry], [%end, %deal]
  %following = add i64 %number, 1
  %scaled = mul i64 %following, %tasks
  %end = udiv i64 %scaled, %threads
  %count = sub i64 %end, %begin
  %share = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %number
  %end.field = getelementptr %Share, ptr %share, i64 0, i32 1
  store i64 %end, ptr %end.field
  store atomic i64 %count, ptr %share release, align 8
  %more = icmp slt i64 %following, %threads
  br i1 %more, label %deal, label %announce
announce:
  %launches = getelementptr %Pool, ptr %pool, i64 0, i32 7
  atomicrmw add ptr %launches, i64 1 seq_cst
  %sleepers.field = getelementptr %Pool, ptr %pool, i64 0, i32 11
  %sleepers = load atomic i64, ptr %sleepers.field seq_cst, align 8
  %awake = icmp eq i64 %sleepers, 0
  br i1 %awake, label %help, label %wake
wake:
  call i1 @wake_threads(ptr %pool)
  br label %help
help:
  %scratch.field = getelementptr %Call, ptr %call, i64 0, i32 $scratch
  %scratch = load ptr, ptr %scratch.field
  call void @claim_tasks(ptr %pool, i64 0, ptr %scratch)
  br label %join
join:
  %spins = phi i64 [0, %help], [%spun, %spin], [%spun, %give_way]
  %left = load atomic i64, ptr %unfinished acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %spin
spin:
  call void @pause()
  %spun = add i64 %spins, 1
  %patient = icmp slt i64 %spun, 4000
  br i1 %patient, label %join, label %give_way
give_way:
  call i32 @sched_yield()
  call i64 @poll(ptr %call)  ; for the sake of a long task on another thread
  br label %join
done:
  %worst = load i64, ptr %status
  ret i64 %worst
}

; The launch's fields are read only after a claim succeeds: it cannot end while that task is open.
define internal void @claim_tasks(ptr %pool, i64 %own, ptr %scratch) nounwind {
entry:
  %threads = load i64, ptr %pool
  br label %visit
visit:
  %step = phi i64 [0, %entry], [%next.step, %leave]
  %done.before = phi i64 [0, %entry], [%done, %leave]
  %position = add i64 %own, %step
  %number = urem i64 %position, %threads
  %share = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %number
  br label %look
look:
  %done = phi i64 [%done.before, %visit], [%done.after, %ran], [%done.after, %report],
                  [%done.after, %check]
  %seen = load atomic i64, ptr %share monotonic, align 8
  %any = icmp sgt i64 %seen, 0
  br i1 %any, label %claim, label %leave
claim:
  %left = atomicrmw sub ptr %share, i64 1 acquire
  %won = icmp sgt i64 %left, 0
  br i1 %won, label %check, label %leave
check:
  %done.after = add i64 %done, 1
  %call.field = getelementptr %Pool, ptr %pool, i64 0, i32 4, i32 0
  %call = load ptr, ptr %call.field
  %stopped.field = getelementptr %Call, ptr %call, i64 0, i32 $stopped
  %stopped = load atomic i64, ptr %stopped.field monotonic, align 8
  %goes.on = icmp eq i64 %stopped, 0
  br i1 %goes.on, label %run, label %look
run:
  %serial.field = getelementptr %Pool, ptr %pool, i64 0, i32 4, i32 1
  %serial = load i64, ptr %serial.field
  %served = load i64, ptr %scratch
  store i64 %serial, ptr %scratch
  %same = icmp eq i64 %serial, %served
  %memory = getelementptr %Scratch, ptr %scratch, i64 0, i32 6
  %word = load i64, ptr %memory
  %kept = select i1 %same, i64 %word, i64 0
  store i64 %kept, ptr %memory
  %served.field = getelementptr %Scratch, ptr %scratch, i64 0, i32 1
  store ptr %call, ptr %served.field
  %end.field = getelementptr %Share, ptr %share, i64 0, i32 1
  %end = load i64, ptr %end.field
  %task = sub i64 %end, %left
  %kernel.field = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %kernel = load ptr, ptr %kernel.field
  %arguments.field = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %arguments = load ptr, ptr %arguments.field
  %status = call i64 %kernel(ptr %arguments, i64 %task, ptr %memory)
  %is.caller = icmp eq i64 %own, 0
  br i1 %is.caller, label %poll, label %ran
poll:
  call i64 @poll(ptr %call)
  br label %ran
ran:
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %look, label %report
report:
  %status.field = getelementptr %Pool, ptr %pool, i64 0, i32 3
  atomicrmw max ptr %status.field, i64 %status monotonic
  br label %look
leave:
  %next.step = add i64 %step, 1
  %more = icmp slt i64 %next.step, %threads
  br i1 %more, label %visit, label %finish
finish:
  %unfinished = getelementptr %Pool, ptr %pool, i64 0, i32 9
  atomicrmw sub ptr %unfinished, i64 %done release
  ret void
}

; Spins for a fraction of a millisecond between launches, and then sleeps.
define internal ptr @worker(ptr %share) nounwind {
entry:
  %pool.field = getelementptr %Share, ptr %share, i64 0, i32 2
  %pool = load ptr, ptr %pool.field
  %number.field = getelementptr %Share, ptr %share, i64 0, i32 3
  %number = load i64, ptr %number.field
  %launches = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 11
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wakeup = getelementptr %Pool, ptr %pool, i64 0, i32 14
  %scratch = call ptr @new_scratch(ptr @has_stopped)
  %none = icmp eq ptr %scratch, null
  br i1 %none, label %resign, label %watch
resign:  ; the other threads take its share
  call void @free(ptr %scratch)
  ret ptr null
watch:
  %seen = phi i64 [0, %entry], [%now, %work], [%seen, %spin], [%seen, %rise]
  %spins = phi i64 [0, %entry], [0, %work], [%spun, %spin], [0, %rise]
  %now = load atomic i64, ptr %launches acquire, align 8
  %news = icmp ne i64 %now, %seen
  br i1 %news, label %work, label %spin
work:
  call void @claim_tasks(ptr %pool, i64 %number, ptr %scratch)
  %closing.field = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %closing = load atomic i64, ptr %closing.field monotonic, align 8
  %open = icmp eq i64 %closing, 0
  br i1 %open, label %watch, label %resign
spin:
  call void @pause()
  %spun = add i64 %spins, 1
  %patient = icmp slt i64 %spun, 20000
  br i1 %patient, label %watch, label %lie_down
lie_down:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  %latest = load atomic i64, ptr %launches seq_cst, align 8
  %quiet = icmp eq i64 %latest, %seen
  br i1 %quiet, label %sleep, label %rise
sleep:
  call i32 @pthread_cond_wait(ptr %wakeup, ptr %mutex)
  br label %rise
rise:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %watch
}
