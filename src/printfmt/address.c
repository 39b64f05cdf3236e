/* The kernel's %p conversions for network addresses and UUIDs. */
#include <arpa/inet.h>

#include "printfmt/program.h"

enum { IP4_SIZE = 4, IP6_SIZE = 16, MAC_SIZE = 6, UUID_SIZE = 16 };
enum { LINUX_AF_INET = 2, LINUX_AF_INET6 = 10, PORT_OFFSET = 2, IP4_OFFSET = 4, IP6_OFFSET = 8 };

bool reel_style_is_address(const char *style)
{
	return style[0] && strchr("IiMmU", style[0]);
}

/** A capital I in the style asks for the usual form, and a small one for a fixed width. */
static bool print_ip4(const char *style, struct reel_bytes bytes, bool swap, struct reel_buffer *out)
{
	if (bytes.size < IP4_SIZE)
		return false;
	bool is_reversed = strchr(style, 'l') || (strchr(style, 'h') && swap == REEL_HOST_BIG_ENDIAN);
	for (size_t i = 0; i < IP4_SIZE; i++) {
		if (i)
			reel_buffer_char(out, '.');
		reel_buffer_decimal(out, bytes.data[is_reversed ? IP4_SIZE - 1 - i : i], style[0] == 'i' ? 3 : 0, '0');
	}
	return true;
}

static bool print_ip6(const char *style, struct reel_bytes bytes, struct reel_buffer *out)
{
	if (bytes.size < IP6_SIZE)
		return false;
	char shortest[INET6_ADDRSTRLEN];
	if (style[0] == 'I' && strchr(style, 'c') && inet_ntop(AF_INET6, bytes.data, shortest, sizeof shortest)) {
		reel_buffer_text(out, shortest);
		return true;
	}
	for (size_t i = 0; i < IP6_SIZE; i++) {
		if (i && i % 2 == 0 && style[0] == 'I')
			reel_buffer_char(out, ':');
		reel_buffer_hex(out, bytes.data[i], 2, '0');
	}
	return true;
}

static struct reel_bytes from(struct reel_bytes bytes, size_t offset)
{
	return (struct reel_bytes){ bytes.data + offset, bytes.size - offset };
}

static bool print_socket_address(const char *style, struct reel_bytes bytes, bool swap, struct reel_buffer *out)
{
	if (bytes.size < IP6_OFFSET)
		return false;
	uint16_t family = reel_load16(bytes.data, swap);
	bool has_port = strchr(style, 'p');
	if (family == LINUX_AF_INET) {
		print_ip4(style, from(bytes, IP4_OFFSET), swap, out);
	} else if (family == LINUX_AF_INET6) {
		reel_buffer_text(out, has_port ? "[" : "");
		if (!print_ip6(style, from(bytes, IP6_OFFSET), out))
			return false;
		reel_buffer_text(out, has_port ? "]" : "");
	} else {
		return true; // A socket without an address.
	}
	if (has_port)
		reel_buffer_printf(out, ":%u", reel_load16(bytes.data + PORT_OFFSET, !REEL_HOST_BIG_ENDIAN));
	return true;
}

static bool print_mac(const char *style, struct reel_bytes bytes, struct reel_buffer *out)
{
	if (bytes.size < MAC_SIZE)
		return false;
	for (size_t i = 0; i < MAC_SIZE; i++) {
		if (i && style[0] == 'M')
			reel_buffer_char(out, style[1] == 'F' ? '-' : ':');
		reel_buffer_hex(out, bytes.data[style[1] == 'R' ? MAC_SIZE - 1 - i : i], 2, '0');
	}
	return true;
}

static bool print_uuid(const char *style, struct reel_bytes bytes, struct reel_buffer *out)
{
	static const uint8_t little_endian[UUID_SIZE] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	if (bytes.size < UUID_SIZE)
		return false;
	for (size_t i = 0; i < UUID_SIZE; i++) {
		if (i == 4 || i == 6 || i == 8 || i == 10)
			reel_buffer_char(out, '-');
		uint8_t byte = bytes.data[strpbrk(style, "lL") ? little_endian[i] : i];
		reel_buffer_printf(out, strpbrk(style, "BL") ? "%02X" : "%02x", byte);
	}
	return true;
}

bool reel_address_print(const char *style, struct reel_bytes bytes, bool swap, struct reel_buffer *out)
{
	if (style[0] == 'U')
		return print_uuid(style, bytes, out);
	if (style[0] == 'M' || style[0] == 'm')
		return print_mac(style, bytes, out);
	if (style[1] == '4')
		return print_ip4(style, bytes, swap, out);
	if (style[1] == '6')
		return print_ip6(style, bytes, out);
	return style[1] == 'S' && print_socket_address(style, bytes, swap, out);
}
