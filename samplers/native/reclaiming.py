"""Freeing the arrays that compiled code abandons when it raises, as Numba itself does not.

The code's allocations are routed through a list, and whatever is still on it when the call returns
is freed. The list is a global of the loaded code, so each thread loads a copy of its own.
"""

import re

ENTRY = "reclaiming_entry"
CAPACITY = 1024  # arrays alive at once; any more are not tracked
ALLOCATORS = {
    "NRT_MemInfo_alloc_aligned": "i64 %size, i32 %alignment",  # arrays
    "NRT_MemInfo_new_varsize": "i64 %size",  # lists
    "NRT_MemInfo_new_varsize_dtor": "i64 %size, ptr %destructor",
}
RELEASE = "NRT_MemInfo_call_dtor"

_ALLOCATOR = """
define internal noalias ptr @tracked_{name}({parameters}) {{
  %block = call ptr @{name}({parameters})
  %count = load i64, ptr @live_count
  %fits = icmp ult i64 %count, {capacity}
  br i1 %fits, label %note, label %done
note:
  %slot = getelementptr ptr, ptr @live, i64 %count
  store ptr %block, ptr %slot
  %more = add i64 %count, 1
  store i64 %more, ptr @live_count
  br label %done
done:
  ret ptr %block
}}
"""

_REST = """
@live = internal global [{capacity} x ptr] zeroinitializer
@live_count = internal global i64 0

define internal void @tracked_{release}(ptr %block) {{
start:
  %count = load i64, ptr @live_count
  br label %next
next:
  %above = phi i64 [%count, %start], [%at, %compare]
  %is_absent = icmp eq i64 %above, 0
  br i1 %is_absent, label %done, label %compare
compare:
  %at = sub i64 %above, 1
  %slot = getelementptr ptr, ptr @live, i64 %at
  %held = load ptr, ptr %slot
  %is_found = icmp eq ptr %held, %block
  br i1 %is_found, label %forget, label %next
forget:
  %fewer = sub i64 %count, 1
  %top = getelementptr ptr, ptr @live, i64 %fewer
  %newest = load ptr, ptr %top
  store ptr %newest, ptr %slot
  store i64 %fewer, ptr @live_count
  br label %done
done:
  call void @{release}(ptr %block)
  ret void
}}

define double @{entry}(i64 %frame) {{
  %result = call double @"{symbol}"(i64 %frame)
  br label %next
next:
  %count = load i64, ptr @live_count
  %is_clean = icmp eq i64 %count, 0
  br i1 %is_clean, label %done, label %free
free:
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr @live_count
  %top = getelementptr ptr, ptr @live, i64 %fewer
  %block = load ptr, ptr %top
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %next, label %destroy
destroy:
  ; The third word is a list's destructor of its items, which are freed here in their own turn.
  %items = getelementptr ptr, ptr %block, i64 2
  store ptr null, ptr %items
  call void @{release}(ptr %block)
  br label %next
done:
  ret double %result
}}
"""


def reclaiming(text: str, symbol: str) -> tuple[str, str]:
    """The LLVM text and entry point of a function of one frame, with nothing left allocated."""
    used = [name for name in ALLOCATORS if f"@{name}(" in text]
    if not used or f"@{RELEASE}(" not in text:
        return text, symbol
    calls = re.compile(rf"(\bcall [^@\n]*@)({'|'.join([*used, RELEASE])})\(")
    parts = [calls.sub(r"\1tracked_\2(", text)]
    parts += [_ALLOCATOR.format(name=n, parameters=ALLOCATORS[n], capacity=CAPACITY) for n in used]
    parts.append(_REST.format(capacity=CAPACITY, release=RELEASE, entry=ENTRY, symbol=symbol))
    return "".join(parts), ENTRY
