# Writes qencd.8, with the options that ${program} --help lists.
execute_process(COMMAND ${program} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "\n  --.*" options "${help}")
string(REPLACE "-" "\\-" options "${options}")
string(REGEX REPLACE "\n  ([^ \n]+)([^\n]*)\n +" "\n.TP\n\\\\fB\\1\\\\fI\\2\\\\fR\n" options "${options}")
string(STRIP "${options}" options)
configure_file(${CMAKE_CURRENT_LIST_DIR}/qencd.8.in qencd.8 @ONLY)
file(TOUCH qencd.8)
