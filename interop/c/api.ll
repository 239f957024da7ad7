; The functions that model.h.in declares. This text follows runtime/native.ll. After it come
; streams.ll, weights.ll, quota.ll, the model's tables (tables.py), @dispatch (dispatch.py) and
; @missing_feature (processor.py). Exporting puts the library's name in place of "api.".

; As in the header:  0 name, 1 description, 2 element type, 3 element bytes, 4 rank, 5 shape
%Port = type { ptr, ptr, i32, i32, i64, ptr }
; As in the header:  0 data, 1 element type, 2 rank, 3 shape
%Tensor = type { ptr, i32, i64, ptr }

; 0 the call, 1 weights, 2 draws, 3 whether it is ready, 4 message, 5 the model's arrays
%Context = type { %Call, ptr, [2 x i64], i64, [2048 x i8], %Arrays }

@say.nothing = private constant [1 x i8] zeroinitializer

declare ptr @calloc(i64, i64)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @__sched_cpucount(i64, ptr)

; Returns the code. The format takes a string, and then up to three arguments.
define internal i32 @refuse(ptr %context, i32 %code, ptr %format, ptr %text, i64 %a, i64 %b, i64 %c) #0 {
  %message = getelementptr %Context, ptr %context, i64 0, i32 4
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 2048, ptr %format, ptr %text,
                                          i64 %a, i64 %b, i64 %c)
  ret i32 %code
}

define ptr @api.message(ptr %context) #0 {
  %none = icmp eq ptr %context, null
  %message = getelementptr %Context, ptr %context, i64 0, i32 4
  %text = select i1 %none, ptr @say.no_memory, ptr %message
  ret ptr %text
}

define ptr @api.input(i32 %number) #0 {
  %count = load i32, ptr @input_count
  %exists = icmp ult i32 %number, %count
  %port = getelementptr %Port, ptr @inputs, i32 %number
  %result = select i1 %exists, ptr %port, ptr null
  ret ptr %result
}

define ptr @api.output(i32 %number) #0 {
  %count = load i32, ptr @output_count
  %exists = icmp ult i32 %number, %count
  %port = getelementptr %Port, ptr @outputs, i32 %number
  %result = select i1 %exists, ptr %port, ptr null
  ret ptr %result
}

; Creating and freeing

define i32 @api.create(ptr %path, i32 %threads, ptr %result) #0 {
entry:
  %end = getelementptr %Context, ptr null, i64 1
  %bytes = ptrtoint ptr %end to i64
  %context = call ptr @calloc(i64 1, i64 %bytes)
  store ptr %context, ptr %result
  %none = icmp eq ptr %context, null
  br i1 %none, label %no_memory, label %count
no_memory:
  ret i32 1
count:
  %sensible = icmp ule i32 %threads, 1024
  br i1 %sensible, label %processor, label %bad_count
bad_count:
  %asked = sext i32 %threads to i64
  %bad = call i32 @refuse(ptr %context, i32 4, ptr @say.threads, ptr @say.nothing, i64 %asked, i64 0, i64 0)
  ret i32 %bad
processor:
  %feature = call ptr @missing_feature()
  %capable = icmp eq ptr %feature, null
  br i1 %capable, label %load, label %incapable
incapable:
  %lacks = call i32 @refuse(ptr %context, i32 2, ptr @say.feature, ptr %feature, i64 0, i64 0, i64 0)
  ret i32 %lacks
load:
  %status = call i32 @take_weights(ptr %context, ptr %path)
  %taken = icmp eq i32 %status, 0
  br i1 %taken, label %prepare, label %done
prepare:
  call void @prepare_call(ptr %context, i32 %threads)
  br label %done
done:
  ret i32 %status
}

; Without memory for a pool, a run stays on the calling thread.
define internal void @prepare_call(ptr %context, i32 %threads) #0 {
entry:
  %cores = alloca [128 x i8], align 8
  %time = alloca [2 x i64]
  store ptr @stepwell_table, ptr %context
  %draws = getelementptr %Context, ptr %context, i64 0, i32 2
  %draws.field = getelementptr %Call, ptr %context, i64 0, i32 $draws
  store ptr %draws, ptr %draws.field
  call i32 @clock_gettime(i32 0, ptr %time)
  %fraction.field = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction.field
  %offset = shl i64 %fraction, 16
  %offset.field = getelementptr i64, ptr %draws, i64 1
  store i64 %offset, ptr %offset.field
  %ready = getelementptr %Context, ptr %context, i64 0, i32 3
  store i64 1, ptr %ready
  %constants = getelementptr %Context, ptr %context, i64 0, i32 5, i32 0
  %constants.field = getelementptr %Call, ptr %context, i64 0, i32 $constants
  store ptr %constants, ptr %constants.field
  %weights.field = getelementptr %Context, ptr %context, i64 0, i32 1
  %weights = load ptr, ptr %weights.field
  %count = load i32, ptr @constant_count
  br label %next
next:
  %number = phi i32 [0, %entry], [%following, %place]
  %more = icmp ult i32 %number, %count
  br i1 %more, label %place, label %choose
place:
  %at.field = getelementptr i64, ptr @constant_offsets, i32 %number
  %at = load i64, ptr %at.field
  %constant = getelementptr i8, ptr %weights, i64 %at
  %entry.field = getelementptr ptr, ptr %constants, i32 %number
  store ptr %constant, ptr %entry.field
  %following = add i32 %number, 1
  br label %next
choose:
  call ptr @memset(ptr %cores, i32 0, i64 128)
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %cores)
  %usable = call i32 @__sched_cpucount(i64 128, ptr %cores)
  %quota = call i64 @cpu_quota(ptr @say.nothing)
  %paid = trunc i64 %quota to i32
  %allowed = call i32 @llvm.smin.i32(i32 %usable, i32 %paid)
  %default = icmp eq i32 %threads, 0
  %chosen = select i1 %default, i32 %allowed, i32 %threads
  %several = icmp sgt i32 %chosen, 1
  br i1 %several, label %start, label %done
start:
  %wide = zext i32 %chosen to i64
  %pool = call ptr @stepwell_new_pool(i64 %wide)
  %pool.field = getelementptr %Call, ptr %context, i64 0, i32 $pool
  store ptr %pool, ptr %pool.field
  br label %done
done:
  ret void
}

define void @api.free(ptr %context) #0 {
entry:
  %none = icmp eq ptr %context, null
  br i1 %none, label %done, label %threads
threads:
  %pool.field = getelementptr %Call, ptr %context, i64 0, i32 $pool
  %pool = load ptr, ptr %pool.field
  %pooled = icmp ne ptr %pool, null
  br i1 %pooled, label %stop, label %shared
stop:
  call void @stepwell_free_pool(ptr %pool)
  br label %shared
shared:
  %weights.field = getelementptr %Context, ptr %context, i64 0, i32 1
  %weights = load ptr, ptr %weights.field
  %taken = icmp ne ptr %weights, null
  br i1 %taken, label %leave, label %memory
leave:
  call void @leave_weights()
  br label %memory
memory:
  call void @replace_outputs(ptr %context, ptr null)
  %arena.field = getelementptr %Call, ptr %context, i64 0, i32 $arena
  %arena = load ptr, ptr %arena.field
  call void @free(ptr %arena)
  %scratch.field = getelementptr %Call, ptr %context, i64 0, i32 $scratch
  %scratch = load ptr, ptr %scratch.field
  call void @free(ptr %scratch)
  call void @free(ptr %context)
  br label %done
done:
  ret void
}

; Running

; The code updates carried inputs in place, so they go into a stream of their own.
define i32 @api.run(ptr %context, ptr %inputs, ptr %outputs) #0 {
entry:
  %stream.field = alloca ptr
  %misfit = call i32 @api.stream_create(ptr %context, ptr %inputs, ptr %stream.field)
  %fits = icmp eq i32 %misfit, 0
  br i1 %fits, label %run, label %refused
refused:
  ret i32 %misfit
run:
  %stream = load ptr, ptr %stream.field
  %status = call i32 @run(ptr %context, ptr @run_and_copy, ptr null, ptr %stream, ptr %inputs, ptr %outputs)
  call void @api.stream_free(ptr %stream)
  ret i32 %status
}

; Forgets the last call's message and sizes. A context that could not be created is not ready, and
; keeps the message that says why.
define internal i1 @begin_call(ptr %context) #0 {
entry:
  %none = icmp eq ptr %context, null
  br i1 %none, label %unready, label %look
look:
  %ready.field = getelementptr %Context, ptr %context, i64 0, i32 3
  %ready = load i64, ptr %ready.field
  %failed = icmp eq i64 %ready, 0
  br i1 %failed, label %unready, label %begin
unready:
  ret i1 false
begin:
  %message = getelementptr %Context, ptr %context, i64 0, i32 4
  store i8 0, ptr %message
  %arguments = getelementptr %Context, ptr %context, i64 0, i32 5, i32 1
  %argument_bytes = load i64, ptr @argument_bytes
  call ptr @memset(ptr %arguments, i32 255, i64 %argument_bytes)
  ret i1 true
}

; Runs a host function on the stream's state and the other inputs.
define internal i32 @run(ptr %context, ptr %function, ptr %journal, ptr %stream, ptr %inputs, ptr %outputs) #0 {
entry:
  %ready = call i1 @begin_call(ptr %context)
  br i1 %ready, label %begin, label %unready
unready:
  ret i32 4
begin:
  %message = getelementptr %Context, ptr %context, i64 0, i32 4
  %arguments = getelementptr %Context, ptr %context, i64 0, i32 5, i32 1
  %results = getelementptr %Context, ptr %context, i64 0, i32 5, i32 2
  %journal.field = getelementptr %Call, ptr %context, i64 0, i32 $journal
  store ptr %journal, ptr %journal.field
  %count = load i32, ptr @input_count
  br label %next
next:
  %number = phi i32 [0, %begin], [%following, %bind]
  %more = icmp ult i32 %number, %count
  br i1 %more, label %bind, label %run
bind:
  %output = call i32 @api.stream_source(i32 %number)
  %is.carried = icmp sge i32 %output, 0
  %tensors = select i1 %is.carried, ptr %stream, ptr %inputs
  %tensor = getelementptr %Tensor, ptr %tensors, i32 %number
  %misfit = call i32 @bind_input(ptr %context, i32 %number, ptr %tensor, ptr %arguments)
  %following = add i32 %number, 1
  %fits = icmp eq i32 %misfit, 0
  br i1 %fits, label %next, label %refused
refused:
  ret i32 %misfit
run:
  %status = call i64 @stepwell_run(ptr %context, ptr %function, ptr %arguments, ptr %results)
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %deliver, label %explain
deliver:
  call void @replace_outputs(ptr %context, ptr %outputs)
  ret i32 0
explain:
  %format.field = getelementptr %Call, ptr %context, i64 0, i32 $message
  %format = load ptr, ptr %format.field
  %values.field = getelementptr %Call, ptr %context, i64 0, i32 $values
  %values = load [8 x i64], ptr %values.field
  %v0 = extractvalue [8 x i64] %values, 0
  %v1 = extractvalue [8 x i64] %values, 1
  %v2 = extractvalue [8 x i64] %values, 2
  %v3 = extractvalue [8 x i64] %values, 3
  %v4 = extractvalue [8 x i64] %values, 4
  %v5 = extractvalue [8 x i64] %values, 5
  %v6 = extractvalue [8 x i64] %values, 6
  %v7 = extractvalue [8 x i64] %values, 7
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %message, i64 2048, ptr %format, i64 %v0, i64 %v1,
                                          i64 %v2, i64 %v3, i64 %v4, i64 %v5, i64 %v6, i64 %v7)
  ret i32 5
}

; An open size has a slot among the arguments, which is -1 until an input gives it.
define internal i32 @bind_input(ptr %context, i32 %number, ptr %tensor, ptr %arguments) #0 {
entry:
  %port.field = getelementptr %Port, ptr @inputs, i32 %number
  %port = load %Port, ptr %port.field
  %description = extractvalue %Port %port, 1
  %type = extractvalue %Port %port, 2
  %rank = extractvalue %Port %port, 4
  %shape = extractvalue %Port %port, 5
  %slots.field = getelementptr ptr, ptr @size_slots, i32 %number
  %slots = load ptr, ptr %slots.field
  %given = load %Tensor, ptr %tensor
  %data = extractvalue %Tensor %given, 0
  %given.type = extractvalue %Tensor %given, 1
  %given.rank = extractvalue %Tensor %given, 2
  %given.shape = extractvalue %Tensor %given, 3
  %argument = getelementptr ptr, ptr %arguments, i32 %number
  store ptr %data, ptr %argument
  %same.type = icmp eq i32 %given.type, %type
  %same.rank = icmp eq i64 %given.rank, %rank
  %scalar = icmp eq i64 %rank, 0
  %single = call i1 @has_one_element(i64 %given.rank, ptr %given.shape, i1 %scalar)
  %fitting.rank = or i1 %same.rank, %single
  %alike = and i1 %same.type, %fitting.rank
  br i1 %alike, label %next, label %unlike
unlike:
  %wide = sext i32 %given.type to i64
  %kind = call i32 @refuse(ptr %context, i32 4, ptr @say.kind, ptr %description, i64 %wide, i64 %given.rank, i64 0)
  ret i32 %kind
next:
  %axis = phi i64 [0, %entry], [%following, %compare]
  %filled = phi i1 [true, %entry], [%still.filled, %compare]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %look, label %finish
look:
  %size.field = getelementptr i64, ptr %given.shape, i64 %axis
  %size = load i64, ptr %size.field
  %fixed.field = getelementptr i64, ptr %shape, i64 %axis
  %fixed = load i64, ptr %fixed.field
  %is.open = icmp slt i64 %fixed, 0
  br i1 %is.open, label %open, label %compare
open:
  %slot.field = getelementptr i64, ptr %slots, i64 %axis
  %slot = load i64, ptr %slot.field
  %bound.field = getelementptr i64, ptr %arguments, i64 %slot
  %earlier = load i64, ptr %bound.field
  %first = icmp slt i64 %earlier, 0
  %natural = call i64 @llvm.smax.i64(i64 %size, i64 0)
  %bound = select i1 %first, i64 %natural, i64 %earlier
  store i64 %bound, ptr %bound.field
  br label %compare
compare:
  %wanted = phi i64 [%fixed, %look], [%bound, %open]
  %following = add i64 %axis, 1
  %some = icmp ne i64 %size, 0
  %still.filled = and i1 %filled, %some
  %agrees = icmp eq i64 %size, %wanted
  br i1 %agrees, label %next, label %differs
differs:
  %natural.size = icmp sge i64 %size, 0
  %conflict = and i1 %is.open, %natural.size
  %format = select i1 %conflict, ptr @say.conflict, ptr @say.size
  %sized = call i32 @refuse(ptr %context, i32 4, ptr %format, ptr %description, i64 %axis, i64 %size, i64 %wanted)
  ret i32 %sized
finish:
  %null = icmp eq ptr %data, null
  %lacking = and i1 %null, %filled
  br i1 %lacking, label %no_data, label %done
no_data:
  %empty = call i32 @refuse(ptr %context, i32 4, ptr @say.no_data, ptr %description, i64 0, i64 0, i64 0)
  ret i32 %empty
done:
  ret i32 0
}

; Such a tensor passes for a scalar. The shape is read only if that is `wanted`.
define internal i1 @has_one_element(i64 %rank, ptr %shape, i1 %wanted) #0 {
entry:
  %some = icmp sgt i64 %rank, 0
  %given = icmp ne ptr %shape, null
  %readable = and i1 %some, %given
  %read = and i1 %wanted, %readable
  br i1 %read, label %look, label %no
look:
  %axis = phi i64 [0, %entry], [%following, %next]
  %size.field = getelementptr i64, ptr %shape, i64 %axis
  %size = load i64, ptr %size.field
  %one = icmp eq i64 %size, 1
  br i1 %one, label %next, label %no
next:
  %following = add i64 %axis, 1
  %more = icmp slt i64 %following, %rank
  br i1 %more, label %look, label %yes
yes:
  ret i1 true
no:
  ret i1 false
}

; Frees the outputs that the context holds. Then, unless `outputs` is null, holds and describes the
; new results. Each is an address followed by its sizes. One of open rank has extra axes in front,
; and is followed by a vector whose length is its rank.
define internal void @replace_outputs(ptr %context, ptr %outputs) #0 {
entry:
  %results = getelementptr %Context, ptr %context, i64 0, i32 5, i32 2
  %held = getelementptr %Context, ptr %context, i64 0, i32 5, i32 3
  %count = load i32, ptr @output_count
  %wanted = icmp ne ptr %outputs, null
  br label %next
next:
  %number = phi i32 [0, %entry], [%following, %dropped], [%following, %deliver]
  %at = phi i64 [0, %entry], [%end, %dropped], [%end, %deliver]
  %more = icmp ult i32 %number, %count
  br i1 %more, label %look, label %done
look:
  %port.field = getelementptr %Port, ptr @outputs, i32 %number
  %port = load %Port, ptr %port.field
  %rank = extractvalue %Port %port, 4
  %words = add i64 %rank, 1
  %open.field = getelementptr i8, ptr @open_ranks, i32 %number
  %open.byte = load i8, ptr %open.field
  %open = icmp ne i8 %open.byte, 0
  %after = add i64 %at, %words
  %after.vector = add i64 %after, 2
  %end = select i1 %open, i64 %after.vector, i64 %after
  %following = add i32 %number, 1
  %place = getelementptr i64, ptr %held, i64 %at
  %old = load ptr, ptr %place
  %none = icmp eq ptr %old, null
  br i1 %none, label %dropped, label %drop
drop:
  call void @stepwell_free_block(ptr %old)
  store ptr null, ptr %place
  br label %dropped
dropped:
  br i1 %wanted, label %describe, label %next
describe:
  %result = getelementptr i64, ptr %results, i64 %at
  %bytes = mul i64 %words, 8
  call ptr @memcpy(ptr %place, ptr %result, i64 %bytes)
  br i1 %open, label %measure, label %deliver
measure:
  %vector.field = getelementptr i64, ptr %results, i64 %after
  %vector = load ptr, ptr %vector.field
  call void @stepwell_free_block(ptr %vector)
  %length.field = getelementptr i64, ptr %vector.field, i64 1
  %length = load i64, ptr %length.field
  br label %deliver
deliver:
  %own.rank = phi i64 [%rank, %describe], [%length, %measure]
  %data = load ptr, ptr %place
  %type = extractvalue %Port %port, 2
  %first.size = sub i64 %words, %own.rank
  %shape = getelementptr i64, ptr %place, i64 %first.size
  %with.data = insertvalue %Tensor undef, ptr %data, 0
  %with.type = insertvalue %Tensor %with.data, i32 %type, 1
  %with.rank = insertvalue %Tensor %with.type, i64 %own.rank, 2
  %tensor = insertvalue %Tensor %with.rank, ptr %shape, 3
  %output = getelementptr %Tensor, ptr %outputs, i32 %number
  store %Tensor %tensor, ptr %output
  br label %next
done:
  ret void
}
