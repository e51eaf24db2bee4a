// Not public API. Celerity tells a backend no kernel's name, but the type of its launcher has one in it.
#ifndef CELERITY_ZE_DETAIL_KERNEL_NAME_HPP
#define CELERITY_ZE_DETAIL_KERNEL_NAME_HPP

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include <cxxabi.h>

namespace cze::detail {

/// The template arguments that start the text, each without what stands in brackets within it.
inline std::vector<std::string> outline_arguments(const std::string_view text) {
	std::vector<std::string> arguments(1);
	int depth = 0;
	for(const char letter : text) {
		const bool opens = letter == '<' || letter == '(' || letter == '{' || letter == '[';
		const bool closes = letter == '>' || letter == ')' || letter == '}' || letter == ']';
		depth += static_cast<int>(opens) - static_cast<int>(closes);
		if(depth < 0) break;
		if(depth > 0 || closes) continue;
		letter == ',' ? (void)arguments.emplace_back() : arguments.back().push_back(letter);
	}
	return arguments;
}

/// The last identifier of an outlined type that the program has chosen itself.
inline std::string last_own_word(const std::string& type) {
	std::string last;
	for(size_t start = 0, end = 0; start < type.size(); start = end + 1) {
		end = std::min(type.find_first_of(": &", start), type.size());
		const auto word = type.substr(start, end - start);
		if(!word.empty() && word[0] != '$' && word[0] != '\'' && word != "operator" && word != "const" &&
		    word != "auto") {
			last = word;
		}
	}
	return last;
}

/// The name that the program gave to `parallel_for`, or else that of the function which holds the kernel, or else "".
inline std::string kernel_name(const std::type_info& launcher) {
	constexpr std::string_view maker = "make_device_kernel_launcher<";
	const std::unique_ptr<char, void (*)(void*)> demangled(
	    abi::__cxa_demangle(launcher.name(), nullptr, nullptr, nullptr), std::free);
	const std::string_view type = demangled != nullptr ? demangled.get() : "";
	const auto start = type.find(maker);
	if(start == std::string_view::npos) return "";
	// They are the kernel's flavour, its name, its dimensions and its type.
	const auto arguments = outline_arguments(type.substr(start + maker.size()));
	if(arguments.size() < 4) return "";
	const auto given = last_own_word(arguments[1]);
	return given != "unnamed_kernel" ? given : last_own_word(arguments[3]);
}

} // namespace cze::detail

#endif
