/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A client sends deposits to a server, and fails over to a second rail.
 *
 *     ledger server [careful]      prints the total once it is sent a 0
 *     ledger client ADDRESS...     sends each amount that it reads
 *
 * The bug: a SEND that completes with an error may have arrived all the same,
 * so sending it again can count it twice. A careful server checks its number.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define RAILS 2
#define NEED(ok) ((ok) ? (void)0 : err(1, "%s", #ok))

typedef struct Deposit {
    unsigned number, amount;
} Deposit;

typedef struct Rail {
    struct rdma_cm_id *id;
    struct ibv_mr *mr;
    Deposit deposit;
} Rail;

static Rail rails[RAILS];
static struct rdma_conn_param retries = {
    .retry_count = 7, .rnr_retry_count = 7,
};

static struct rdma_cm_id *endpoint(const char *address, int flags)
{
    struct rdma_addrinfo hints = {
        .ai_flags = flags, .ai_port_space = RDMA_PS_TCP,
    }, *found;
    struct ibv_qp_init_attr attr = {
        .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1,
    };
    struct rdma_cm_id *id;

    NEED(!rdma_getaddrinfo(address, "7471", &hints, &found));
    NEED(!rdma_create_ep(&id, found, NULL, &attr));
    return id;
}

static void register_deposit(Rail *rail)
{
    NEED(rail->mr = rdma_reg_msgs(rail->id, &rail->deposit, sizeof(Deposit)));
}

static void post_receive(Rail *rail)
{
    NEED(!rdma_post_recv(rail->id, NULL, &rail->deposit, sizeof(Deposit),
                         rail->mr));
}

static void serve(bool careful)
{
    struct rdma_cm_id *listener = endpoint("0.0.0.0", RAI_PASSIVE);
    unsigned total = 0, last = 0;
    struct ibv_wc wc;

    NEED(!rdma_listen(listener, RAILS));
    puts("listening");
    for (Rail *rail = rails; rail < rails + RAILS; rail++) {
        NEED(!rdma_get_request(listener, &rail->id));
        register_deposit(rail);
        post_receive(rail);
        NEED(!rdma_accept(rail->id, &retries));
    }
    for (int i = 0;; i = (i + 1) % RAILS) {
        Deposit *deposit = &rails[i].deposit;

        if (ibv_poll_cq(rails[i].id->recv_cq, 1, &wc) < 1 || wc.status) {
            continue;
        }
        if (!deposit->amount) {
            printf("%u\n", total);
            return;
        }
        if (!careful || deposit->number > last) {
            total += deposit->amount;
            last = deposit->number;
        }
        post_receive(&rails[i]);
    }
}

static bool deliver(Rail *rail, Deposit deposit)
{
    struct ibv_wc wc;

    rail->deposit = deposit;
    NEED(!rdma_post_send(rail->id, NULL, &rail->deposit, sizeof(deposit),
                         rail->mr, 0));
    NEED(rdma_get_send_comp(rail->id, &wc) == 1);
    return wc.status == IBV_WC_SUCCESS;
}

static void send_input(char **addresses)
{
    uint8_t timeout = 14;       /* 67 ms for each try */
    Deposit deposit = { 0 };
    Rail *rail;

    for (rail = rails; rail < rails + RAILS; rail++) {
        rail->id = endpoint(*addresses++, 0);
        register_deposit(rail);
        NEED(!rdma_set_option(rail->id, RDMA_OPTION_ID,
                              RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
        NEED(!rdma_connect(rail->id, &retries));
    }
    puts("connected");
    for (rail = rails; scanf("%u", &deposit.amount) == 1;) {
        deposit.number++;
        while (!deliver(rail, deposit) && deposit.amount) {
            if (++rail == rails + RAILS) {
                errx(1, "every rail has failed");
            }
            warnx("failing over");
        }
    }
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    if (argc >= 2 && !strcmp(argv[1], "server")) {
        serve(argc > 2);
    } else if (argc == 2 + RAILS && !strcmp(argv[1], "client")) {
        send_input(argv + 2);
    } else {
        errx(2, "usage: ledger server [careful] | client ADDRESS ADDRESS");
    }
    return 0;
}
