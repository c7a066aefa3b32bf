/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_NETDEV_H
#define RXF_NETDEV_H

#include "verbs.h"

int rxf_net_init(struct rxf_dev *dev);
void rxf_net_cleanup(struct net_device *netdev);
int rxf_net_attach(struct net_device *netdev);
void rxf_net_detach(struct net_device *netdev);
void rxf_net_link_event(struct net_device *netdev);

#endif
