; The functions that streams.h.in declares, and how a plain run treats carried state.
;
; A %Stream (tables.py) has a tensor for each input, and then room for the shape of each. Only those
; of carried inputs are filled in. Their shapes are the model's, and their data are blocks that
; have the state's axis first.

; For each input: 0 the output that becomes it or -1, 1 the axis that is first in memory,
; 2 where that output's words begin among the results
%Carried = type { i32, i64, i64 }

declare ptr @memmove(ptr, ptr, i64)

define i32 @api.stream_source(i32 %number) #0 {
entry:
  %count = load i32, ptr @input_count
  %exists = icmp ult i32 %number, %count
  br i1 %exists, label %look, label %none
look:
  %output.field = getelementptr %Carried, ptr @carried, i32 %number, i32 0
  %output = load i32, ptr %output.field
  ret i32 %output
none:
  ret i32 -1
}

; Calls `visit(context, stream, tensors, number, carried)` for each carried input, until one
; returns a status other than 0.
define internal i32 @each_state(ptr %visit, ptr %context, ptr %stream, ptr %tensors) #0 {
entry:
  %count = load i32, ptr @input_count
  br label %next
next:
  %number = phi i32 [0, %entry], [%following, %look], [%following, %call]
  %status = phi i32 [0, %entry], [0, %look], [%own, %call]
  %more = icmp ult i32 %number, %count
  %fine = icmp eq i32 %status, 0
  %goes.on = and i1 %more, %fine
  br i1 %goes.on, label %look, label %done
look:
  %following = add i32 %number, 1
  %carried.field = getelementptr %Carried, ptr @carried, i32 %number
  %carried = load %Carried, ptr %carried.field
  %output = extractvalue %Carried %carried, 0
  %is.carried = icmp sge i32 %output, 0
  br i1 %is.carried, label %call, label %next
call:
  %own = call i32 %visit(ptr %context, ptr %stream, ptr %tensors, i32 %number, %Carried %carried)
  br label %next
done:
  ret i32 %status
}

; Creating, copying and freeing

define i32 @api.stream_create(ptr %context, ptr %inputs, ptr %result) #0 {
entry:
  store ptr null, ptr %result
  %ready = call i1 @begin_call(ptr %context)
  br i1 %ready, label %create, label %unready
unready:
  ret i32 4
create:
  %status = call i32 @new_stream(ptr @take_first, ptr %context, ptr %inputs, ptr %result)
  %no.memory = icmp eq i32 %status, 1
  br i1 %no.memory, label %explain, label %done
explain:
  call i32 @refuse(ptr %context, i32 1, ptr @say.no_state, ptr @say.nothing, i64 0, i64 0, i64 0)
  br label %done
done:
  ret i32 %status
}

define ptr @api.stream_copy(ptr %stream) #0 {
  %result = alloca ptr
  store ptr null, ptr %result
  call i32 @new_stream(ptr @take_copy, ptr null, ptr %stream, ptr %result)
  %copy = load ptr, ptr %result
  ret ptr %copy
}

; `take` fills in each state from `tensors`. The result is stored only after a success.
define internal i32 @new_stream(ptr %take, ptr %context, ptr %tensors, ptr %result) #0 {
entry:
  %end = getelementptr %Stream, ptr null, i64 1
  %bytes = ptrtoint ptr %end to i64
  %stream = call ptr @calloc(i64 1, i64 %bytes)
  %none = icmp eq ptr %stream, null
  br i1 %none, label %no_memory, label %fill
no_memory:
  ret i32 1
fill:
  %status = call i32 @each_state(ptr %take, ptr %context, ptr %stream, ptr %tensors)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %failed
failed:
  call void @api.stream_free(ptr %stream)
  ret i32 %status
done:
  store ptr %stream, ptr %result
  ret i32 0
}

; A tensor of one element that passes for a scalar becomes one.
define internal i32 @take_first(ptr %context, ptr %stream, ptr %inputs, i32 %number, %Carried %carried) #0 {
entry:
  %input = getelementptr %Tensor, ptr %inputs, i32 %number
  %arguments = getelementptr %Context, ptr %context, i64 0, i32 5, i32 1
  %misfit = call i32 @bind_input(ptr %context, i32 %number, ptr %input, ptr %arguments)
  %fits = icmp eq i32 %misfit, 0
  br i1 %fits, label %take, label %refused
refused:
  ret i32 %misfit
take:
  %given = load %Tensor, ptr %input
  %rank.field = getelementptr %Port, ptr @inputs, i32 %number, i32 4
  %rank = load i64, ptr %rank.field
  %value = insertvalue %Tensor %given, i64 %rank, 2
  %axis = extractvalue %Carried %carried, 1
  %status = call i32 @hold_copy(ptr %stream, i32 %number, %Tensor %value, i64 %axis)
  ret i32 %status
}

define internal i32 @take_copy(ptr %context, ptr %stream, ptr %original, i32 %number, %Carried %carried) #0 {
  %value.field = getelementptr %Tensor, ptr %original, i32 %number
  %value = load %Tensor, ptr %value.field
  %status = call i32 @hold_copy(ptr %stream, i32 %number, %Tensor %value, i64 0)
  ret i32 %status
}

define internal i32 @hold_copy(ptr %stream, i32 %number, %Tensor %value, i64 %axis) #0 {
entry:
  %bytes = call i64 @bytes_from(%Tensor %value, i32 %number, i64 0)
  %block = call ptr @stepwell_new_block(i64 %bytes)
  %none = icmp eq ptr %block, null
  br i1 %none, label %no_memory, label %fill
no_memory:
  ret i32 1
fill:
  call void @move_axis(ptr %block, %Tensor %value, i32 %number, i64 %axis, i1 false)
  %copy = insertvalue %Tensor %value, ptr %block, 0
  call void @hold(ptr %stream, i32 %number, %Tensor %copy)
  ret i32 0
}

; Takes over the value's block, and frees the state's old one if that is another.
define internal void @hold(ptr %stream, i32 %number, %Tensor %value) #0 {
entry:
  %state = getelementptr %Tensor, ptr %stream, i32 %number
  %old = load ptr, ptr %state
  %new = extractvalue %Tensor %value, 0
  %rank = extractvalue %Tensor %value, 2
  %given.shape = extractvalue %Tensor %value, 3
  %shape = getelementptr %Stream, ptr %stream, i64 0, i32 1, i32 %number
  %shape.bytes = mul i64 %rank, 8
  call ptr @memcpy(ptr %shape, ptr %given.shape, i64 %shape.bytes)
  %own = insertvalue %Tensor %value, ptr %shape, 3
  store %Tensor %own, ptr %state
  %some = icmp ne ptr %old, null
  %other = icmp ne ptr %old, %new
  %replaced = and i1 %some, %other
  br i1 %replaced, label %drop, label %done
drop:
  call void @stepwell_free_block(ptr %old)
  br label %done
done:
  ret void
}

define void @api.stream_free(ptr %stream) #0 {
entry:
  %none = icmp eq ptr %stream, null
  br i1 %none, label %done, label %drop
drop:
  call i32 @each_state(ptr @drop_state, ptr null, ptr %stream, ptr null)
  call void @free(ptr %stream)
  br label %done
done:
  ret void
}

define internal i32 @drop_state(ptr %context, ptr %stream, ptr %tensors, i32 %number, %Carried %carried) #0 {
  call void @hold(ptr %stream, i32 %number, %Tensor { ptr null, i32 0, i64 0, ptr @say.nothing })
  ret i32 0
}

; Running

define i32 @api.stream_run(ptr %context, ptr %stream, ptr %inputs, ptr %outputs) #0 {
entry:
  %journal = alloca ptr
  store ptr null, ptr %journal
  %status = call i32 @run(ptr %context, ptr @run_in_place, ptr %journal, ptr %stream, ptr %inputs, ptr %outputs)
  %undoes = zext i32 %status to i64
  call void @stepwell_clear_journal(ptr %journal, i64 %undoes)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %advance, label %done
advance:
  call i32 @each_state(ptr @take_output, ptr %context, ptr %stream, ptr %outputs)
  br label %done
done:
  ret i32 %status
}

; Moves a carried output from the context to the stream.
define internal i32 @take_output(ptr %context, ptr %stream, ptr %outputs, i32 %number, %Carried %carried) #0 {
  %output = extractvalue %Carried %carried, 0
  %value.field = getelementptr %Tensor, ptr %outputs, i32 %output
  %value = load %Tensor, ptr %value.field
  call void @hold(ptr %stream, i32 %number, %Tensor %value)
  store %Tensor zeroinitializer, ptr %value.field
  %word = extractvalue %Carried %carried, 2
  %held = getelementptr %Context, ptr %context, i64 0, i32 5, i32 3, i64 %word
  store ptr null, ptr %held
  ret i32 0
}

; A host function whose results have the model's shapes.
define internal i64 @run_in_place(ptr %context, ptr %arguments, ptr %results) #0 {
  %status = call i64 @dispatch(ptr %context, ptr %arguments, ptr %results)
  call i32 @each_state(ptr @restore_shape, ptr %context, ptr null, ptr null)
  ret i64 %status
}

define internal i32 @restore_shape(ptr %context, ptr %stream, ptr %tensors, i32 %number, %Carried %carried) #0 {
entry:
  %axis = extractvalue %Carried %carried, 1
  %is.moved = icmp ne i64 %axis, 0
  br i1 %is.moved, label %rotate, label %done
rotate:
  %word = extractvalue %Carried %carried, 2
  %result = getelementptr %Context, ptr %context, i64 0, i32 5, i32 2, i64 %word
  %shape = getelementptr i64, ptr %result, i64 1
  %size = load i64, ptr %shape
  %others = getelementptr i64, ptr %shape, i64 1
  %bytes = mul i64 %axis, 8
  call ptr @memmove(ptr %shape, ptr %others, i64 %bytes)
  %place = getelementptr i64, ptr %shape, i64 %axis
  store i64 %size, ptr %place
  br label %done
done:
  ret i32 0
}

; A host function whose carried results are copies in the model's order, which no stream owns.
define internal i64 @run_and_copy(ptr %context, ptr %arguments, ptr %results) #0 {
entry:
  %status = call i64 @run_in_place(ptr %context, ptr %arguments, ptr %results)
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %copy, label %failed
failed:
  ret i64 %status
copy:
  %copied = call i32 @each_state(ptr @copy_result, ptr %context, ptr null, ptr null)
  %wide = zext i32 %copied to i64
  ret i64 %wide
}

define internal i32 @copy_result(ptr %context, ptr %stream, ptr %tensors, i32 %number, %Carried %carried) #0 {
entry:
  %output = extractvalue %Carried %carried, 0
  %axis = extractvalue %Carried %carried, 1
  %word = extractvalue %Carried %carried, 2
  %result = getelementptr %Context, ptr %context, i64 0, i32 5, i32 2, i64 %word
  %data = load ptr, ptr %result
  %rank.field = getelementptr %Port, ptr @outputs, i32 %output, i32 4
  %rank = load i64, ptr %rank.field
  %shape = getelementptr i64, ptr %result, i64 1
  %with.data = insertvalue %Tensor undef, ptr %data, 0
  %with.rank = insertvalue %Tensor %with.data, i64 %rank, 2
  %value = insertvalue %Tensor %with.rank, ptr %shape, 3
  %bytes = call i64 @bytes_from(%Tensor %value, i32 %number, i64 0)
  %copy = call ptr @allocate(ptr %context, i64 %bytes)
  %none = icmp eq ptr %copy, null
  br i1 %none, label %no_memory, label %fill
no_memory:
  call i64 @fail(ptr %context, ptr @say.no_state, ptr %result, i64 0)
  ret i32 1
fill:
  call void @move_axis(ptr %copy, %Tensor %value, i32 %number, i64 %axis, i1 true)
  store ptr %copy, ptr %result
  %argument = getelementptr %Context, ptr %context, i64 0, i32 5, i32 1, i32 %number
  %state = load ptr, ptr %argument
  %is.new = icmp ne ptr %data, %state
  br i1 %is.new, label %drop, label %done
drop:
  call i64 @release(ptr %context, ptr %data)
  br label %done
done:
  ret i32 0
}

; Reading

define i64 @api.stream_state(ptr %stream, i32 %number, ptr %tensor, ptr %buffer, i64 %capacity) #0 {
entry:
  %output = call i32 @api.stream_source(i32 %number)
  %is.carried = icmp sge i32 %output, 0
  br i1 %is.carried, label %measure, label %none
none:
  ret i64 -1
measure:
  %value.field = getelementptr %Tensor, ptr %stream, i32 %number
  %value = load %Tensor, ptr %value.field
  %bytes = call i64 @bytes_from(%Tensor %value, i32 %number, i64 0)
  %fits = icmp sle i64 %bytes, %capacity
  %data = select i1 %fits, ptr %buffer, ptr null
  %described = insertvalue %Tensor %value, ptr %data, 0
  store %Tensor %described, ptr %tensor
  br i1 %fits, label %copy, label %done
copy:
  %axis.field = getelementptr %Carried, ptr @carried, i32 %number, i32 1
  %axis = load i64, ptr %axis.field
  call void @move_axis(ptr %buffer, %Tensor %value, i32 %number, i64 %axis, i1 true)
  br label %done
done:
  ret i64 %bytes
}

; Layout. In these, `value` belongs to the input `number`.

; The bytes that the axes from `first` on span.
define internal i64 @bytes_from(%Tensor %value, i32 %number, i64 %first) #0 {
entry:
  %rank = extractvalue %Tensor %value, 2
  %shape = extractvalue %Tensor %value, 3
  %element.field = getelementptr %Port, ptr @inputs, i32 %number, i32 3
  %narrow = load i32, ptr %element.field
  %element = zext i32 %narrow to i64
  br label %next
next:
  %axis = phi i64 [%first, %entry], [%following, %multiply]
  %bytes = phi i64 [%element, %entry], [%product, %multiply]
  %more = icmp slt i64 %axis, %rank
  br i1 %more, label %multiply, label %done
multiply:
  %size.field = getelementptr i64, ptr %shape, i64 %axis
  %size = load i64, ptr %size.field
  %product = mul i64 %bytes, %size
  %following = add i64 %axis, 1
  br label %next
done:
  ret i64 %bytes
}

; Copies the elements so that `axis` comes first. If it `restores`, they have that order and get
; the model's. A slab holds the axes from `axis` on, and a row those after it.
define internal void @move_axis(ptr %to, %Tensor %value, i32 %number, i64 %axis, i1 %restores) #0 {
entry:
  %from = extractvalue %Tensor %value, 0
  %after = add i64 %axis, 1
  %total = call i64 @bytes_from(%Tensor %value, i32 %number, i64 0)
  %slab = call i64 @bytes_from(%Tensor %value, i32 %number, i64 %axis)
  %row = call i64 @bytes_from(%Tensor %value, i32 %number, i64 %after)
  %is.same.order = icmp eq i64 %slab, %total
  %piece = select i1 %is.same.order, i64 %total, i64 %row
  br label %next
next:
  %in.model = phi i64 [0, %entry], [%following, %copy]
  %more = icmp slt i64 %in.model, %total
  br i1 %more, label %copy, label %done
copy:
  %slabs = udiv i64 %total, %slab
  %slabs.before = udiv i64 %in.model, %slab
  %in.slab = urem i64 %in.model, %slab
  %earlier.rows = mul i64 %in.slab, %slabs
  %earlier.slabs = mul i64 %slabs.before, %piece
  %in.store = add i64 %earlier.rows, %earlier.slabs
  %source.at = select i1 %restores, i64 %in.store, i64 %in.model
  %target.at = select i1 %restores, i64 %in.model, i64 %in.store
  %source = getelementptr i8, ptr %from, i64 %source.at
  %target = getelementptr i8, ptr %to, i64 %target.at
  call ptr @memcpy(ptr %target, ptr %source, i64 %piece)
  %following = add i64 %in.model, %piece
  br label %next
done:
  ret void
}
