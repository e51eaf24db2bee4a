# Takes our edits back out of the texts in memory, and refuses if a formatter has moved code away from its mark.

set(our_names "level_zero_backend_accepts|sycl_level_zero_backend|celerity_add_level_zero_backend")
string(APPEND our_names "|backend_type::level_zero|BACKEND_LEVEL_ZERO_ENABLED")
# What may stand between two words of a comment that has been wrapped.
set(gap "[ \t\r\n/#*]+")
set(any_mark "(added|removed)${gap}by${gap}celerity-")

function(without_comments file text out)
  comment_sign(${file} comment)
  string(REGEX REPLACE "${comment}[^\n]*" "" code "${text}")
  set(${out} "${code}" PARENT_SCOPE)
endfunction()

# How many more brackets the code opens than it closes.
function(count_open_brackets file text out)
  without_comments(${file} "${text}" code)
  set(open 0)
  track(open "[({]" "[)}]")
  set(${out} ${open} PARENT_SCOPE)
endfunction()

function(reformatted file evidence)
  message(FATAL_ERROR "In ${${file}}, the lines of celerity-ze have been reformatted or edited, so they cannot be taken out "
    "cleanly: ${evidence}. Restore the file from version control, and run this again.")
endfunction()

function(take_back_edits file)
  set(before "${${file}_text}")
  if(NOT before MATCHES "${any_mark}")
    return()
  endif()
  string(REGEX REPLACE "[^\n]*[ \t](//|#) ${mark}\r?\n" "" text "${before}")
  string(REGEX REPLACE ",[ \t\r\n]*level_zero[ \t\r\n]*/\\* ${mark} \\*/" "" text "${text}")

  without_comments(${file} "${text}" code)
  if(code MATCHES "${our_names}")
    reformatted(${file} "`${CMAKE_MATCH_0}` would be left")
  endif()
  count_open_brackets(${file} "${before}" open_before)
  count_open_brackets(${file} "${text}" open_after)
  if(NOT open_before EQUAL open_after)
    reformatted(${file} "its brackets would no longer match")
  endif()
  # The rest of a wrapped line would stay a comment.
  if(text MATCHES "// ${removal_mark}[ \t]*[^ \t\n/#][^\n]*[^${semicolon}{}:\r\n]\r?\n[ \t]*// ([^r]|r[^e]|re[^m])")
    reformatted(${file} "a line that was commented out has been wrapped")
  endif()
  string(REGEX REPLACE "(//|#) ${removal_mark}" "" text "${text}")
  if(text MATCHES "${any_mark}")
    reformatted(${file} "a mark has been split")
  endif()
  set(${file}_text "${text}" PARENT_SCOPE)
endfunction()
