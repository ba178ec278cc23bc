// How ns-3's TCP recovers from an outage. Its output is tests/data/ns3_tcp.csv, which tests/test_tcp.py reads.
//
//   g++ -O1 -std=c++17 benchmarks/ns3_tcp.cc -o ns3_tcp -lns3-core -lns3-network -lns3-internet \
//       -lns3-point-to-point -lns3-traffic-control
//   ./ns3_tcp > tests/data/ns3_tcp.csv
//
// A sender writes messages at a steady rate over one link. For a while, all that reaches the receiver is lost.
// The stream has caught up when the last message arrives that is more than LATE_S slower than the quickest.

#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/network-module.h"
#include "ns3/point-to-point-module.h"
#include "ns3/traffic-control-module.h"

#include <algorithm>
#include <cstdio>
#include <vector>

using namespace ns3;

const double FIRST_WRITE_S = 1;
const double OUTAGE_AT_S = 3.0025;
const double LAST_WRITE_S = 15;
const double END_S = 30;
const double LATE_S = 0.005;
const uint16_t PORT = 80;

struct Case
{
    uint32_t messageBytes;
    int perSecond;
    int delayMs;
    int kilobitsPerSecond;
    double outageS;
};

// ns-3 is set to the same TCP as gridtrial's: NewReno without options, and Linux's timer.
void Configure()
{
    Config::SetDefault("ns3::TcpL4Protocol::SocketType", StringValue("ns3::TcpNewReno"));
    Config::SetDefault("ns3::TcpL4Protocol::RecoveryType", StringValue("ns3::TcpClassicRecovery"));
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1460));
    Config::SetDefault("ns3::TcpSocket::InitialCwnd", UintegerValue(10));
    Config::SetDefault("ns3::TcpSocket::DelAckCount", UintegerValue(1));
    Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(100000000));
    Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(65535));
    Config::SetDefault("ns3::TcpSocketBase::Sack", BooleanValue(false));
    Config::SetDefault("ns3::TcpSocketBase::Timestamp", BooleanValue(false));
    Config::SetDefault("ns3::TcpSocketBase::WindowScaling", BooleanValue(false));
    Config::SetDefault("ns3::TcpSocketBase::MinRto", TimeValue(MilliSeconds(200)));
    // The timeout is the round trip plus the larger of this and four variations.
    Config::SetDefault("ns3::TcpSocketBase::ClockGranularity", TimeValue(MilliSeconds(200)));
}

class Receiver
{
  public:
    std::vector<double> arrivalsS;

    explicit Receiver(uint32_t messageBytes) : m_messageBytes(messageBytes) {}

    void Accept(Ptr<Socket> socket, const Address&)
    {
        socket->SetRecvCallback(MakeCallback(&Receiver::Read, this));
    }

  private:
    void Read(Ptr<Socket> socket)
    {
        while (Ptr<Packet> packet = socket->Recv())
        {
            m_bytes += packet->GetSize();
        }
        arrivalsS.resize(m_bytes / m_messageBytes, Simulator::Now().GetSeconds());
    }

    uint32_t m_messageBytes;
    uint64_t m_bytes = 0;
};

void Run(const Case& each)
{
    NodeContainer nodes(2);
    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", DataRateValue(DataRate(each.kilobitsPerSecond * 1000)));
    link.SetChannelAttribute("Delay", TimeValue(MilliSeconds(each.delayMs)));
    NetDeviceContainer devices = link.Install(nodes);
    InternetStackHelper().Install(nodes);
    Ipv4InterfaceContainer addresses = Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(devices);
    TrafficControlHelper().Uninstall(devices); // That leaves the device's own queue of 100 packets.

    Ptr<RateErrorModel> outage = CreateObject<RateErrorModel>();
    outage->SetUnit(RateErrorModel::ERROR_UNIT_PACKET);
    outage->SetRate(1);
    outage->Disable();
    devices.Get(1)->SetAttribute("ReceiveErrorModel", PointerValue(outage));
    Simulator::Schedule(Seconds(OUTAGE_AT_S), [=] { outage->Enable(); });
    Simulator::Schedule(Seconds(OUTAGE_AT_S + each.outageS), [=] { outage->Disable(); });

    Receiver receiver(each.messageBytes);
    Ptr<Socket> listener = Socket::CreateSocket(nodes.Get(1), TcpSocketFactory::GetTypeId());
    listener->Bind(InetSocketAddress(Ipv4Address::GetAny(), PORT));
    listener->Listen();
    listener->SetAcceptCallback(MakeNullCallback<bool, Ptr<Socket>, const Address&>(),
                                MakeCallback(&Receiver::Accept, &receiver));

    Ptr<Socket> sender = Socket::CreateSocket(nodes.Get(0), TcpSocketFactory::GetTypeId());
    Simulator::ScheduleNow([=] { sender->Connect(InetSocketAddress(addresses.GetAddress(1), PORT)); });
    std::vector<double> writesS;
    for (int number = 0; number < (LAST_WRITE_S - FIRST_WRITE_S) * each.perSecond; ++number)
    {
        writesS.push_back(FIRST_WRITE_S + double(number) / each.perSecond);
        Simulator::Schedule(Seconds(writesS.back()), [=] { sender->Send(Create<Packet>(each.messageBytes)); });
    }
    Simulator::Stop(Seconds(END_S));
    Simulator::Run();
    Simulator::Destroy();
    NS_ABORT_IF(receiver.arrivalsS.size() != writesS.size());

    std::vector<double> delaysS;
    for (size_t number = 0; number < writesS.size(); ++number)
    {
        delaysS.push_back(receiver.arrivalsS[number] - writesS[number]);
    }
    auto [quickest, slowest] = std::minmax_element(delaysS.begin(), delaysS.end());
    double caughtUpS = 0;
    for (size_t number = 0; number < writesS.size(); ++number)
    {
        if (delaysS[number] > *quickest + LATE_S)
        {
            caughtUpS = receiver.arrivalsS[number];
        }
    }
    std::printf("%u,%d,%d,%d,%g,%.4f,%.4f\n", each.messageBytes, each.perSecond, each.delayMs,
                each.kilobitsPerSecond, each.outageS, *slowest, caughtUpS - OUTAGE_AT_S - each.outageS);
}

int main()
{
    Configure();
    std::puts("message_bytes,per_second,delay_ms,kbit_per_s,outage_s,worst_delay_s,catch_up_s");
    const Case cases[] = {
        {100, 30, 10, 1544, 1},
        {100, 60, 50, 1544, 1},
        {100, 30, 10, 64, 1},
        {100, 30, 150, 1544, 1},
        {100, 30, 10, 1544, 4},
        {1460, 50, 10, 10000, 1},
        {1460, 100, 25, 10000, 1},
        // These end before the first timeout, with all that the receive window allows lost.
        {1460, 400, 10, 10000, 0.15},
        {1460, 200, 40, 10000, 0.25},
        // These lose one segment or a few, which fast retransmit mends.
        {100, 100, 10, 1544, 0.01},
        {100, 100, 10, 1544, 0.05},
        {1460, 100, 25, 10000, 0.01},
        {1460, 100, 25, 10000, 0.03},
    };
    for (const Case& each : cases)
    {
        Run(each);
    }
}
