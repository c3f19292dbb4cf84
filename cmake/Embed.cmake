# The script behind moegen_embed(): writes FUNCTION.cpp from FILES.
set(entries "")
foreach(path IN LISTS FILES)
  if(UNDER)
    file(RELATIVE_PATH name ${UNDER} ${path})
  else()
    get_filename_component(name ${path} NAME)
  endif()
  file(READ ${path} text)
  string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${FUNCTION}.cpp "#include <vector>
#include \"Support/Embedded.h\"
namespace moegen {
EmbeddedFiles ${FUNCTION}() {
  static const std::vector<EmbeddedFile> files = {
${entries}  };
  return files;
}
}
")
