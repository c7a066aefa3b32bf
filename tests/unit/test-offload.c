/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Checksums and TCP segmentation. The guest tests check them with tshark.
 */

#include "hw/rdma/roce/wire/offload.h"

enum { IP = ETH_HLEN, TCP = IP + IPV4_LEN, DATA = TCP + 20 };

static void keep(void *frames, const uint8_t *frame, size_t len)
{
    g_ptr_array_add(frames, g_bytes_new(frame, len));
}

static GPtrArray *offload(struct rxf_net_desc desc, const uint8_t *packet,
                          size_t len)
{
    GPtrArray *frames = g_ptr_array_new_with_free_func((void *)g_bytes_unref);
    /* Of its own length, for ASan */
    g_autofree uint8_t *copy = g_memdup2(packet, len);
    unsigned count = rxf_offload(&desc, copy, len, keep, frames);

    g_assert_cmpuint(count, ==, frames->len);
    return frames;
}

static void test_segments_share_out_the_flags(void)
{
    static const uint8_t flags[] = { 0x90, 0x10, 0x19 };
    uint8_t packet[DATA + 25] = {
        [12] = 0x08, [IP + 4] = 0xff, 0xff,
        [TCP + 4] = 0xff, 0xff, 0xff, 0xfb, [TCP + 12] = 0x50, 0x99,
        [DATA + 20] = 'e',
    };
    g_autoptr(GPtrArray) frames = offload(
        (struct rxf_net_desc) { .flags = RXF_NET_TCP, .transport = TCP,
                                .mss = htole16(10) }, packet, sizeof(packet));

    g_assert_cmpuint(frames->len, ==, 3);
    for (unsigned i = 0; i < frames->len; i++) {
        size_t len;
        const uint8_t *frame = g_bytes_get_data(frames->pdata[i], &len);
        const uint8_t *sequence = frame + TCP + 4;

        g_assert_cmpmem(frame + DATA, len - DATA, packet + DATA + 10 * i,
                        i < 2 ? 10 : 5);
        g_assert_cmpuint(peek16(frame + IP + 4), ==, (uint16_t)(i - 1));
        g_assert_cmpuint(get(&sequence, 4), ==, 10 * i - 5);
        g_assert_cmphex(frame[TCP + 13], ==, flags[i]);
    }
}

static void test_udp_checksum_is_never_zero(void)
{
    uint8_t packet[TCP + 8] = { [TCP] = 0xff, 0xff };
    g_autoptr(GPtrArray) frames = offload(
        (struct rxf_net_desc) { .flags = RXF_NET_UDP, .transport = TCP },
        packet, sizeof(packet));
    const uint8_t *frame = g_bytes_get_data(frames->pdata[0], NULL);

    g_assert_cmphex(peek16(frame + TCP + 6), ==, 0xffff);
}

static uint32_t any_below_a_power_of_two(unsigned most)
{
    return g_test_rand_int_range(0, 1 << g_test_rand_int_range(1, most + 1));
}

static void test_any_request_stays_within_the_limits(void)
{
    static uint8_t packet[RXF_NET_MAX_LENGTH];
    unsigned cut = 0;

    for (int round = 0; round < 20000; round++) {
        struct rxf_net_desc desc = {
            .flags = g_test_rand_int(),
            .transport = g_test_rand_int(),
            .mss = htole16(any_below_a_power_of_two(16)),
        };
        uint8_t *type = packet + 2 * ETH_ALEN;
        g_autoptr(GPtrArray) frames = NULL;

        put(&type, round % 3 ? ETH_P_8021Q : ETH_P_IP, 2);
        put(&type, round % 2 ? ETH_P_IPV6 : ETH_P_IP, 4);
        packet[desc.transport + 12] = g_test_rand_int();
        frames = offload(desc, packet, any_below_a_power_of_two(16));
        g_assert_cmpuint(frames->len, <=, RXF_NET_MAX_SEGMENTS);
        for (unsigned i = 0; i < frames->len; i++) {
            size_t len = g_bytes_get_size(frames->pdata[i]);

            g_assert_cmpuint(len, >=, ETH_HLEN);
            g_assert_cmpuint(len, <=, RXF_MAX_MTU + RXF_FRAME_OVERHEAD);
        }
        cut += frames->len > 1;
    }
    g_assert_cmpuint(cut, >, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/offload/segments-share-out-the-flags",
                    test_segments_share_out_the_flags);
    g_test_add_func("/offload/udp-checksum-is-never-zero",
                    test_udp_checksum_is_never_zero);
    g_test_add_func("/offload/any-request-stays-within-the-limits",
                    test_any_request_stays_within_the_limits);
    return g_test_run();
}
